// What the rule knows by name. A new client or limiter is a row here, and a case in tests/eslint.

/** A row matches a package and its subpaths. `@scope/*` matches every package of a scope. */
type Packages = readonly string[];

/** Packages that reach the network. Without `calls`, any call does whose promise is used. */
const CLIENTS: readonly { packages: Packages; calls?: RegExp }[] = [
  {
    packages: ["axios", "ky", "ky-universal", "got", "superagent", "needle", "gaxios", "wretch"],
    calls: /^(default|axios|ky|got|get|post|put|patch|delete|del|head|request|all)$/,
  },
  {
    packages: ["node-fetch", "cross-fetch", "isomorphic-fetch", "undici", "ofetch"],
    calls: /^(default|[$o]?fetch|request|stream)$/,
  },
  { packages: ["http", "https"], calls: /^(get|request)$/ },
  { packages: ["ai"], calls: /^(experimental_)?(generate(?!Id)|stream|embed|transcribe|rerank)/ },
  { packages: ["@openai/agents", "@openai/agents-core"], calls: /^run$/ },
  { packages: ["@anthropic-ai/claude-agent-sdk"], calls: /^query$/ },
  {
    packages: ["langchain", "@langchain/*", "llamaindex", "@llamaindex/*", "@mastra/*"],
    calls: /^(invoke|generate|chat|complete|similaritySearch\w*|getTextEmbedding\w*)$/,
  },
  { packages: ["@aws-sdk/*"], calls: /^(send|done|(get|put|head|copy|delete)Object)$/ },
  { packages: ["openai", "@anthropic-ai/*", "@google/genai", "@google/generative-ai"] },
  { packages: ["cohere-ai", "groq-sdk", "@mistralai/*", "together-ai", "replicate", "ollama"] },
  { packages: ["@huggingface/inference", "voyageai", "elevenlabs", "@elevenlabs/*", "@fal-ai/*"] },
  { packages: ["@pinecone-database/*", "@qdrant/*", "weaviate-client", "chromadb", "@upstash/*"] },
  { packages: ["exa-js", "@tavily/*", "@mendable/*", "algoliasearch", "@elastic/elasticsearch"] },
  { packages: ["aws-sdk", "@google-cloud/*", "googleapis", "@azure/*", "@supabase/*"] },
  { packages: ["octokit", "@octokit/*", "@slack/web-api", "@notionhq/client", "@linear/sdk"] },
  { packages: ["stripe", "twilio", "resend", "@sendgrid/*", "airtable", "graphql-request"] },
];

/** Packages whose functions, and the objects that these make, hold calls to a limit. */
export const LIMITERS: Packages = [
  ...["paceline", "p-limit", "p-queue", "p-map", "p-all", "p-throttle", "p-ratelimit"],
  ...["bottleneck", "limiter", "throat", "async-mutex", "async-sema", "await-semaphore", "fastq"],
  ...["promise-limit", "tiny-async-pool", "@supercharge/promise-pool", "@esm2cjs/p-queue"],
  ...["axios-rate-limit", "@octokit/plugin-throttling"],
];

// The rest is for what comes from another file, and so shows nothing but its name.

/** A limiter, or a function that runs another under one. */
export const LIMITER_NAME =
  /limit(er|ed)?$|^(rate)?limited|throttl|bottleneck|queue$|semaphore|^sema?$|mutex|^pool$|^scheduler$|concurren|^(with|run)\w*(Lock|Slot|Permit)$|^runExclusive$|^(async)?caller$/i;

/** A file of the project that exports limiters. */
export const LIMITER_FILE = /^[.@~#].*(limit|throttl|semaphore|concurren)[^/]*$/i;

/** paceline's `call`, and what it limits. */
export const CALL_NAME = /^call\.(fetch|run)$/i;

/** Awaited, these let the rest of a function go on only when there is room. */
export const GATE_METHOD = /^(acquire\w*|removeTokens|waitFor(Slot|Token|Permit|Capacity)\w*)$/;

/** An object, or a type, whose methods are requests. */
export const CLIENT_NAME =
  /(^c|C)lient$|(^a|A)pi$|API$|(^s|S)dk$|SDK$|^(openai|anthropic|octokit|github|stripe|slack|notion|supabase|s3|gmail|axios|ky|got|https?|httpService|AxiosInstance)$/;

/** Words that show a client to be a local one, or to hold its own pool of connections. */
export const LOCAL_NAME =
  /cache|mock|fake|memory|lsp|prisma|sqlite|^(db|pg|pool|query|ws)(client)?$/i;

/** A file of the project that exports requests. */
export const CLIENT_FILE = /^[.@~#].*[/.-](api|client|sdk|http)(\/index)?(\.[cm]?[jt]s)?$/;

/** How a request's name begins, where nothing else shows that a promise is returned. */
export const REQUEST_VERB =
  /^(get|post|put|patch|del|head|request|send|fetch|load|list|create|update|upsert|insert|remove|retrieve|search|query|find|call|invoke|run|exec|chat|complete|generate|embed|upload|download|publish|mutate|add|set|read|write|look[uU]p|translate|summari[sz]e|classify)/;

/** The last names of a call that is a request on any object. */
export const REQUEST_CALLS: readonly RegExp[] = [
  /(^|\.)(completions|embeddings|responses|moderations|transcriptions)\.(create|parse)$/,
  /(^|\.)(embedQuery|embedDocuments|doEmbed|doGenerate|doStream|generateContent|callTool)$/,
  /(llm|model|chain|agent|retriever|pipe)\.(invoke|predict|generate|chat|complete|run|stream)$/i,
  /\.fetch$|(^|\.)(fetch|download|upload)[A-Z]\w*$/,
  /(^|\.)(\w*[aA]piRequest\w*|\w*[hH]ttpRequest\w*|request(With[A-Z]|OAuth)\w*|call\w*(Api|API|LLM|Llm|Model)|\w+(To|From)Api)$/,
];

/** Methods of the language's own objects, and those that set a client up or put it away. */
export const NOT_REQUESTS =
  /^(then|catch|finally|json|text|map|flatMap|filter|forEach|reduce|some|every|includes|has|join|slice|concat|push|split|trim|replace|keys|values|entries|bind|on|once|off|emit|log|close|end|destroy|dispose|shutdown|disconnect|stop|abort|release|getSignedUrl|getPublicUrl)$|^(is|to|format|build|validate|serialize|normalize)([A-Z]|$)|Sync$/;

/** LangChain's local steps, which have a model's methods. */
export const LOCAL_STEP = /(Template|Parser|Splitter)\.(from\w+\.)?\w+$/;

/** These keep a function for later, where most that are given one run it. */
export const STORING_METHOD =
  /^(on|once|off|push|set|bind|subscribe|use|tool|useCallback|(add|remove)\w*(Listener|Handler)|register\w*|on[A-Z]\w*)$/;

/** What gives a client when awaited. Anything else that is awaited gives data. */
export const FACTORY_NAME = /client$|^(connect|init\w*|index|getIndex|\w*[cC]ollection)$/i;

/** One piece of a longer list; and a list of such pieces, or a function that makes one. */
export const CHUNK_NAME = /(batch|chunk|slice|wave)$|^(batch|chunk)(Of)?(?!es$|ed|s$)[a-z]+s$/i;
export const CHUNKS_NAME = /chunk|batch|partition|splitEvery|slices|waves|^cluster$/i;

/** A list of the services that a program is set up with. A call to each burdens none. */
export const SERVICES_NAME = /(server|provider|mcpClient)(s|Configs|Entries|Names)$/i;

/** A number that someone chose as a cap. */
export const CAP_NAME = /concurren|parallel|workers?|lanes|(batch|chunk|pool)_?size|limit$/i;

/** The project's constants, such as `REGIONS`. */
export const CONSTANT_NAME = /^[A-Z][A-Z\d_]+$/;

export function clientOf(specifier: string | undefined): (typeof CLIENTS)[number] | undefined {
  return specifier ? CLIENTS.find(({ packages }) => isAmong(packages, specifier)) : undefined;
}

export function isAmong(packages: Packages, specifier: string): boolean {
  const path = `${specifier.replace(/^(node|npm):/, "")}/`;
  return packages.some((name) =>
    path.startsWith(name.endsWith("*") ? name.slice(0, -1) : `${name}/`),
  );
}
