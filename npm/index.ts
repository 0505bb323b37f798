export { backend } from "./binding.ts";
