import type { Linter } from "eslint";
import { defineConfig } from "eslint/config";
import paceline from "paceline/eslint";

export const plain: Linter.Config[] = [paceline.configs.recommended, { plugins: { paceline } }];
export default defineConfig({ plugins: { paceline }, extends: [paceline.configs.recommended] });
