export {
  type FileCheckpoint,
  type FileCheckpointOptions,
  fileCheckpoint,
} from "./file-checkpoint.ts";
export { type FileStoreOptions, fileStore } from "./file-store.ts";
export { type WriteReportOptions, writeReport } from "./page.ts";
export { type ProgressBarOptions, progressBar } from "./progress-bar.ts";
