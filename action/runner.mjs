// What the action's two steps share: the runner's inputs, files and log commands.

import { accessSync, appendFileSync, constants, statSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Marks the runs of this job, among those of other jobs on the same machine. */
export const JOB_VARIABLE = "TFWATCH_JOB";

export const TOOLS = ["terraform", "tofu", "terragrunt"];

/** @param {string} name @returns {string} */
export function variable(name) {
  return (process.env[name] ?? "").trim();
}

/** @param {string} name @returns {string} */
export function input(name) {
  return variable(`INPUT_${name.toUpperCase()}`);
}

/**
 * @param {"GITHUB_PATH" | "GITHUB_ENV" | "GITHUB_STATE" | "GITHUB_OUTPUT"} file
 * @param {string} line
 * @returns {void}
 */
export function append(file, line) {
  appendFileSync(variable(file), `${line}\n`);
}

/** @param {"warning" | "error"} level @param {string} text @returns {void} */
export function annotate(level, text) {
  const data = text.replaceAll("%", "%25").replaceAll("\r", "%0D").replaceAll("\n", "%0A");
  console.log(`::${level} title=tfwatch::${data}`);
}

/**
 * The first directory on PATH that has a program of this name.
 * @param {string} name
 * @returns {string | undefined}
 */
export function directoryOf(name) {
  return variable("PATH")
    .split(delimiter)
    .find((directory) => {
      try {
        accessSync(join(directory, name), constants.X_OK);
        return statSync(join(directory, name)).isFile();
      } catch {
        return false;
      }
    });
}

/**
 * Runs a step, and fails it with an annotation if it throws.
 * @param {() => void} work
 * @returns {void}
 */
export function step(work) {
  try {
    work();
  } catch (error) {
    annotate("error", error instanceof Error ? error.message : String(error));
    process.exitCode = 1;
  }
}
