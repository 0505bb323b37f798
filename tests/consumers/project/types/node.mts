export * from "paceline/node";
