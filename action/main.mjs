// Installs a checksummed release, and puts it and its links on PATH.

import { spawnSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";

import { JOB_VARIABLE, TOOLS, annotate, append, directoryOf, input, step, variable } from "./runner.mjs";

/** @type {Record<string, string | undefined>} */
const TARGETS = {
  "linux x64": "x86_64-unknown-linux-gnu",
  "linux arm64": "aarch64-unknown-linux-gnu",
  "darwin arm64": "aarch64-apple-darwin",
};

/** @param {string} purpose @param {string} program @param {string[]} words @returns {void} */
function run(purpose, program, words) {
  const { status, error } = spawnSync(program, words, { stdio: "inherit" });
  if (status !== 0) {
    throw new Error(`cannot ${purpose}: ${error ? `${program} is not installed` : `${program} failed`}`);
  }
}

/** @returns {string} */
function wantedVersion() {
  const manifest = () => readFileSync(new URL("../Cargo.toml", import.meta.url), "utf8");
  const version = input("version").replace(/^v/, "") || /^version = "(.+)"/m.exec(manifest())?.[1];
  if (!version || !/^\d+\.\d+\.\d+[\w.+-]*$/.test(version)) {
    throw new Error("version must be a release's whole number, such as 0.1.0");
  }
  return version;
}

/** @param {string} version @returns {string} */
function releaseAddress(version) {
  if (input("download-url")) {
    return input("download-url").replace(/\/+$/, "");
  }
  const repository = variable("GITHUB_ACTION_REPOSITORY");
  if (!repository) {
    throw new Error("this copy of the action belongs to no repository: set download-url");
  }
  return `${variable("GITHUB_SERVER_URL")}/${repository}/releases/download/v${version}`;
}

/**
 * curl follows the runner's proxy and certificates, which Node's own fetch does not.
 * @param {string} address @param {string} name @param {string} directory
 * @returns {Buffer}
 */
function download(address, name, directory) {
  const file = join(directory, name);
  const options = ["--fail", "--silent", "--show-error", "--location", "--retry", "3", "--max-time", "120"];
  run(`download ${name}`, "curl", [...options, "--output", file, "--url", `${address}/${name}`]);
  return readFileSync(file);
}

/** @param {string} sums @param {string} name @returns {string} */
function listedChecksum(sums, name) {
  const line = sums.split("\n").find((line) => line.trim().split(/\s+\*?/)[1] === name);
  if (!line) {
    throw new Error(`SHA256SUMS does not list ${name}`);
  }
  return line.slice(0, 64);
}

/** @param {string} directory @returns {void} */
function install(directory) {
  const system = `${process.platform} ${process.arch}`;
  if (!TARGETS[system]) {
    throw new Error(`there is no tfwatch for ${system}`);
  }
  const version = wantedVersion();
  const address = releaseAddress(version);
  const name = `tfwatch-${version}-${TARGETS[system]}.tar.gz`;
  const expected = input("sha256") || listedChecksum(download(address, "SHA256SUMS", directory).toString(), name);
  const found = createHash("sha256").update(download(address, name, directory)).digest("hex");
  if (found !== expected.toLowerCase()) {
    throw new Error(`${name} has the checksum ${found}, not ${expected}`);
  }
  run(`unpack ${name}`, "tar", ["-xzf", join(directory, name), "-C", directory, "--strip-components=1"]);
  console.log(`Installed tfwatch ${version}.`);
}

/**
 * Links only the tools that are installed: Terragrunt would choose a tofu that is not there.
 * @param {string} tfwatch @param {string} links
 * @returns {void}
 */
function link(tfwatch, links) {
  const tools = TOOLS.filter(directoryOf);
  mkdirSync(links);
  for (const tool of tools) {
    symlinkSync(tfwatch, join(links, tool));
    console.log(`Later steps' ${tool} commands are supervised.`);
  }
  if (tools.length === 0) {
    annotate("warning", "No terraform, tofu or terragrunt is on PATH. Put this action after the step that installs it.");
  }
  append("GITHUB_PATH", links);
  append("GITHUB_STATE", `links=${links}`);
}

step(() => {
  const links = input("links").toLowerCase() || "true";
  if (links !== "true" && links !== "false") {
    throw new Error("links must be true or false");
  }
  const directory = mkdtempSync(join(variable("RUNNER_TEMP"), "tfwatch-"));
  install(directory);
  const tfwatch = join(directory, "bin", "tfwatch");
  append("GITHUB_PATH", join(directory, "bin"));
  append("GITHUB_OUTPUT", `path=${tfwatch}`);
  if (process.platform !== "linux") {
    annotate("warning", "tfwatch supervises only on Linux. Here it runs commands as they are.");
    return;
  }
  const job = variable(JOB_VARIABLE) || randomUUID();
  append("GITHUB_ENV", `${JOB_VARIABLE}=${job}`);
  append("GITHUB_STATE", `job=${job}`);
  append("GITHUB_STATE", `tfwatch=${tfwatch}`);
  if (links === "true") {
    link(tfwatch, join(directory, "links"));
  }
});
