// In a project of your own, `wrangler types` writes this.
declare module "cloudflare:workers" {
  export const env: { LIMITS: import("paceline/cloudflare").Namespace };
}
