// Next.js itself is linked in from another folder. paceline needs no setting.
export default { turbopack: { root: "/" }, outputFileTracingRoot: "/" };
