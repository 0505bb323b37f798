// Each step takes what is already on PATH when that suffices, and otherwise installs under
// .toolchain/ and puts that first on this process's PATH.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { ask, root, run } from "./shell.mjs";

const WASM_TARGET = "wasm32-unknown-unknown";

export function needRust() {
  const [, oldest] = /rust-version = "(.*)"/.exec(readFileSync(join(root, "Cargo.toml"), "utf8"));
  const minor = (version) => Number(/1\.(\d+)/.exec(version)[1]);
  provide("rust", {
    works() {
      const libraries = ask("rustc", ["--print", "target-libdir", "--target", WASM_TARGET]);
      return libraries && existsSync(libraries) && minor(ask("rustc", ["-V"])) >= minor(oldest);
    },
    install: () => ask("rustup", ["target", "add", WASM_TARGET]),
    conda: ["rust=1.96.0", `rust-std-${WASM_TARGET}=1.96.0`],
    advice: `Install Rust ${oldest} or later, with its ${WASM_TARGET} target: https://rustup.rs`,
  });
}

/** The SDKs and tools that the tests use need a later Node than the package does. */
export function needModernNode() {
  provide("node", {
    works: () => Number.parseInt(ask("node", ["-p", "process.versions.node"]), 10) >= 24,
    conda: ["nodejs=24"],
    advice: "Install Node 24 or later from https://nodejs.org",
  });
}

/** Sets NODE_20 to a binary of the oldest Node that the package supports. */
export function needOldestNode() {
  const path = process.env.PATH;
  provide("node-20", {
    works() {
      process.env.NODE_20 =
        [process.env.NODE_20, process.execPath, ask("which", ["node"])].find(
          (node) => node && ask(node, ["--version"])?.startsWith("v20."),
        ) ?? "";
      return process.env.NODE_20;
    },
    conda: ["nodejs=20.19"],
    advice: "Install Node 20, and set NODE_20 to the path of its binary",
  });
  process.env.PATH = path;
}

export function needRedis() {
  provide("valkey", {
    works: () => ["valkey-server", "redis-server"].some((name) => ask(name, ["--version"])),
    conda: ["valkey-server"],
    advice: "Install valkey-server or redis-server",
  });
}

/** Unpacks Debian's package instead of installing it, which would start a service. */
export function needNginx() {
  provide("nginx", {
    works: () => ask("which", ["nginx"]),
    install() {
      if (!ask("apt-get", ["--version"])) return;
      const cwd = join(root, ".toolchain", "nginx");
      mkdirSync(cwd, { recursive: true });
      const script = "apt-get download nginx && dpkg -x nginx_*.deb . && ln -sfn usr/sbin bin";
      run("sh", ["-c", script], { cwd });
    },
    conda: ["nginx"],
    advice: "Install nginx, and put it on PATH",
  });
}

export function needHaproxy() {
  provide("haproxy", {
    works: () => ask("haproxy", ["-v"]),
    advice: "Install HAProxy (Debian's package is haproxy), and put it on PATH",
  });
}

export function needGunicorn() {
  provide("gunicorn", {
    works: () => ask("gunicorn", ["--version"]),
    conda: ["gunicorn"],
    advice: "Install gunicorn, and put it on PATH",
  });
}

export function needUvicorn() {
  provide("uvicorn", {
    works: () => ask("uvicorn", ["--version"]),
    conda: ["uvicorn"],
    advice: "Install uvicorn, and put it on PATH",
  });
}

/** Gives the Python that has LiteLLM's proxy. It is pinned, as its limiter changes often. */
export function needLitellm() {
  const version = "1.108.36";
  const venv = join(root, ".toolchain", "litellm");
  const python = join(venv, "bin", "python");
  const showVersion = "from importlib.metadata import version; print(version('litellm'))";
  provide("litellm", {
    works: () => ask(python, ["-c", showVersion]) === version,
    install() {
      if (ask("python3", ["-m", "venv", venv]) === undefined) return;
      run(python, ["-m", "pip", "install", "--quiet", `litellm[proxy]==${version}`]);
    },
    advice: "Install Python 3 with its venv module, and put python3 on PATH",
  });
  return python;
}

export function needPostgres() {
  provide("postgresql", {
    works: () => ask("initdb", ["--version"]),
    conda: ["postgresql"],
    advice: "Install PostgreSQL, and put the folder that has initdb on PATH",
  });
}

/** Gives the path of a model that is small enough for llama.cpp to serve on two cores. */
export function needLlama() {
  provide("llama.cpp", {
    works: () => ask("which", ["llama-server"]),
    conda: ["llama.cpp=*=cpu*"],
    advice: "Install llama.cpp, and put llama-server on PATH",
  });
  const venv = join(root, ".toolchain", "model");
  const [python, model] = [join(venv, "bin", "python"), join(venv, "smollm2.gguf")];
  provide("model", {
    works: () => existsSync(model),
    install() {
      if (ask("python3", ["-m", "venv", venv]) === undefined) return;
      run(python, ["-m", "pip", "install", "--quiet", "gguf", "huggingface_hub", "safetensors"]);
      run(python, ["bench/to-gguf.py", "HuggingFaceTB/SmolLM2-135M-Instruct", model]);
    },
    advice: "Install Python 3 with its venv module, and put python3 on PATH",
  });
  return model;
}

export function needActionlint() {
  provide("actionlint", {
    works: () => ask("actionlint", ["--version"]),
    conda: ["actionlint"],
    advice: "Install actionlint from https://github.com/rhysd/actionlint",
  });
}

/** Sets CHROMIUM to the browser's path, unless it is set already. */
export function needChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  provide("chromium", {
    works() {
      for (const name of names) process.env.CHROMIUM ||= ask("which", [name]) ?? "";
      return process.env.CHROMIUM;
    },
    install() {
      if (process.getuid?.() !== 0 || !ask("apt-get", ["--version"])) return;
      run("apt-get", ["update", "-qq"]);
      run("apt-get", ["install", "-qqy", "--no-install-recommends", "chromium"], {
        env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" },
      });
    },
    advice: "Install Chromium or Chrome, and put it on PATH or set CHROMIUM to its path",
  });
}

/** Installs a folder's locked dependencies, if it has any and they have changed. */
export function needPackages(folder) {
  const cwd = join(root, folder);
  const lockfile = join(cwd, "package-lock.json");
  if (!existsSync(lockfile)) return;
  const stamp = join(cwd, "node_modules", ".lockfile-hash");
  const hash = createHash("sha256").update(readFileSync(lockfile)).digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === hash) return;
  run("npm", ["ci", "--ignore-scripts", "--include=dev", "--no-audit", "--no-fund"], { cwd });
  if (existsSync(join(cwd, "node_modules"))) writeFileSync(stamp, hash);
}

/** Lets every folder of the checkout import "paceline" by name, as a user does. */
export function linkSelf() {
  const link = join(root, "node_modules", "paceline");
  if (!existsSync(link)) symlinkSync(root, link, "junction");
}

function provide(name, { works, install, conda, advice }) {
  if (works()) return;
  const prefix = join(root, ".toolchain", name);
  process.env.PATH = join(prefix, "bin") + delimiter + process.env.PATH;
  if (works()) return;
  console.error(`Setting up ${name}`);
  install?.();
  if (works()) return;
  if (conda && ask("micromamba", ["--version"])) {
    const channel = ["--override-channels", "--channel", "conda-forge"];
    run("micromamba", ["create", "--yes", "--quiet", "--prefix", prefix, ...channel, ...conda]);
    if (works()) return;
  }
  console.error(advice);
  process.exit(1);
}
