// At the end of the job, stops the runs that are still going and waits for them.
//
// To cancel a step, the runner signals only its shell, so a run may not have heard of it. After the
// last post step the runner kills all that is left, which would lose state and keep the lock.

import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";

import { JOB_VARIABLE, TOOLS, annotate, directoryOf, step, variable } from "./runner.mjs";

/** @typedef {{id: string, outcome: string, service: string | null, supervisor_pid: number | null}} Run */

/**
 * A service is meant to outlive the job, and a self-hosted machine may be running other jobs.
 * @param {Run} run
 * @returns {boolean}
 */
function isLiveInThisJob(run) {
  if (run.outcome !== "running" || run.service) {
    return false;
  }
  try {
    const variables = readFileSync(`/proc/${run.supervisor_pid}/environ`, "utf8").split("\0");
    return variables.includes(`${JOB_VARIABLE}=${variable("STATE_job")}`);
  } catch {
    // It has just ended.
    return false;
  }
}

/** @param {string} tfwatch @returns {void} */
function stopRuns(tfwatch) {
  const listed = execFileSync(tfwatch, ["status", "--json"], { encoding: "utf8", maxBuffer: Infinity });
  const runs = /** @type {Run[]} */ (JSON.parse(listed)).filter(isLiveInThisJob);
  for (const { id } of runs) {
    // A run that is already stopping gets no second interrupt from this.
    spawnSync(tfwatch, ["stop", id], { stdio: "inherit" });
  }
  for (const { id } of runs) {
    console.log(`Waiting for run ${id} to save and unlock its state.`);
    spawnSync(tfwatch, ["wait", id], { stdio: "ignore" });
    spawnSync(tfwatch, ["report", id], { stdio: "inherit" });
  }
}

/** @param {string} links @returns {void} */
function warnOfLaterInstalls(links) {
  for (const tool of TOOLS.filter((tool) => (directoryOf(tool) ?? links) !== links)) {
    annotate("warning", `${tool} was installed after tfwatch, so it was not supervised. Swap the two steps.`);
  }
}

step(() => {
  if (variable("STATE_tfwatch")) {
    stopRuns(variable("STATE_tfwatch"));
  }
  if (variable("STATE_links")) {
    warnOfLaterInstalls(variable("STATE_links"));
  }
});
