// A stand-in for two models, on loopback. The judge answers one request in five in prose.
import { mockVendor } from "paceline/testing";

export function startModels(log: (line: string) => void) {
  let judged = 0;
  const vendor = mockVendor({
    dialect: "openai",
    latency: 40,
    reply({ model, body }) {
      const question = /Question \d+/.exec(body)?.[0];
      if (model === "judge" && ++judged % 5 === 0) return "I would give it four out of five.";
      log(`${model} ${question}`);
      return model === "judge" ? '{"score":4}' : `The answer to ${question}.`;
    },
  });
  return vendor.listen();
}
