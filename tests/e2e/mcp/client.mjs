// Holds one conversation with a server through the protocol's official client library.
// Standard input is {command, args, calls}, and standard output is what was seen, as JSON.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

const { command, args, calls } = JSON.parse(readFileSync(0, "utf8"));
const client = new Client({ name: "test", version: "1" });
const errors = [];
client.onerror = (error) => errors.push(String(error));
await client.connect(new StdioClientTransport({ command, args, env: process.env, stderr: "inherit" }));
const { tools } = await client.listTools();

const results = [];
for (const { name, arguments: given, timeout = 300_000 } of calls) {
  try {
    const { content, isError } = await client.callTool({ name, arguments: given }, undefined, { timeout });
    results.push({ text: content.map((block) => block.text).join(""), is_error: isError });
  } catch (error) {
    results.push({ text: error.message, code: error.code });
  }
}
const seen = { server: client.getServerVersion(), instructions: client.getInstructions(), tools, results, errors };
writeFileSync(1, JSON.stringify(seen));
await client.close();
