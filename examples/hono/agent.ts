// An agent with parallel tools and sub-agents. It makes six calls, and knows nothing of limits.
import type { Call } from "paceline";

export interface Provider {
  url: string;
}

/** Plans, has a sub-agent research each of two questions in parallel, and answers. */
export async function answer(provider: Provider, question: string, call: Call): Promise<string> {
  const plan = await complete(provider, `Plan: ${question}`, call);
  const findings = await Promise.all(
    ["for", "against"].map((side) => call.run((sub) => research(provider, `${side} ${plan}`, sub))),
  );
  return complete(provider, `Answer ${question} from: ${findings.join("; ")}`, call);
}

/** Calls two tools at once. */
async function research(provider: Provider, topic: string, call: Call): Promise<string> {
  const tools = ["Search", "Recall"].map((tool) => complete(provider, `${tool}: ${topic}`, call));
  return (await Promise.all(tools)).join(" ");
}

export async function complete(
  { url }: Provider,
  prompt: string,
  { fetch }: Pick<Call, "fetch">,
): Promise<string> {
  const response = await fetch(`${url}/v1/chat/completions`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ model: "small", messages: [{ role: "user", content: prompt }] }),
  });
  if (!response.ok) throw new Error("The provider refused", { cause: response });
  const { choices } = (await response.json()) as { choices: { message: { content: string } }[] };
  return choices[0]?.message.content ?? "";
}
