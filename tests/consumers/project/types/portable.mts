export * as cloudflare from "paceline/cloudflare";
export { default as eslint } from "paceline/eslint";
export * as redis from "paceline/redis";
