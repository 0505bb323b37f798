export * as cloudflare from "paceline/cloudflare";
export * as redis from "paceline/redis";
