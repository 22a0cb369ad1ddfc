// memd's plugin for OpenCode 1 and 2. `memctl setup` rewrites this file, and `--remove` deletes it.
// It adds the MCP server, and passes events to `memctl hook`. Without memctl, it does nothing.
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"

const MEMCTL = {}
const SERVER = { type: "local", command: [MEMCTL.program, "mcp"], environment: MEMCTL.env }
// Version 1's names for two tools, and version 2's, which memd goes by.
const RENAMED = { bash: "shell", apply_patch: "patch" }
// Version 2 lists only as many tools as fit, and tells the model not to guess the rest.
const UNLISTED =
  'memd also has the tools `add`, `edit` and `show`: `search({ namespace: "memd", query: "add edit show" })` finds them.'
// A start that timed out looks like one with nothing to say, so the next requests ask again.
const START_TRIES = 3

// Resolves to the hook's output, which is empty if the hook failed in any way. `tell` shows the user a line.
function run(event, tell) {
  const options = { env: { ...process.env, ...MEMCTL.env }, timeout: 10_000 }
  return new Promise((resolve) => {
    const hook = execFile(MEMCTL.program, MEMCTL.args, options, (_, output) => resolve(output))
    hook.stdin.on("error", () => {})
    hook.stdin.end(JSON.stringify({ ...event, unattended: !tell }))
  })
    .then(JSON.parse)
    .then(({ hookSpecificOutput, systemMessage }) => {
      if (systemMessage) tell?.(systemMessage)
      return hookSpecificOutput ?? {}
    })
    .catch(() => ({}))
}

// The hooks of the sessions in the folder `cwd`, in the same form for both versions.
function hooksIn(cwd, tell) {
  const send = (event) => run(event, tell)
  const contexts = new Map()

  async function aroundTool(hook_event_name, { sessionID, tool, input }, text) {
    const tool_name = RENAMED[tool] ?? tool
    const isBefore = hook_event_name === "PreToolUse"
    const isFileTool = ["write", "edit", "patch", ...(isBefore ? [] : ["read"])].includes(tool_name)
    if (!(isFileTool || tool_name === "shell" || (isBefore && tool_name.startsWith("memd_")))) return {}
    const tool_response = { text }
    return send({ hook_event_name, session_id: sessionID, cwd, tool_name, tool_input: input, tool_response })
  }

  return {
    // OpenCode asks on every request. The answer stays the same, so that the model's prompt cache holds.
    async context(session_id) {
      if (!session_id) return undefined
      const start = () => send({ hook_event_name: "SessionStart", session_id, cwd })
      const { reply, tries } = contexts.get(session_id) ?? { reply: Promise.resolve({}), tries: 0 }
      const next = reply.then((last) => (last.additionalContext || tries >= START_TRIES ? last : start()))
      contexts.set(session_id, { reply: next, tries: tries + 1 })
      return (await next).additionalContext
    },
    prompt: async (session_id) =>
      (await send({ hook_event_name: "UserPromptSubmit", session_id, cwd })).additionalContext,
    compacted: (session_id) => send({ hook_event_name: "PreCompact", session_id, cwd }),
    async before(call) {
      const denial = (await aroundTool("PreToolUse", call)).permissionDecisionReason
      if (denial) throw new Error(denial)
    },
    after: async (call, text) => (await aroundTool("PostToolUse", call, text)).additionalContext,
    failed: (call) => aroundTool("PostToolUseFailure", call),
  }
}

async function version1({ directory, client }) {
  if (!existsSync(MEMCTL.program)) return {}
  // It loads the plugins of both OPENCODE_CONFIG_DIR and the usual folder, and each may have a copy of this.
  if ((globalThis[Symbol.for("memd")] ??= import.meta.url) !== import.meta.url) return {}
  const toast = (message) => client?.tui?.showToast({ body: { message, variant: "info" } })?.catch?.(() => {})
  const hooks = hooksIn(directory, toast)
  return {
    async config(config) {
      config.mcp = { memd: SERVER, ...config.mcp }
    },
    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      const text = await hooks.context(sessionID)
      if (text) system.push(text)
    },
    async "chat.message"({ sessionID }, { parts }) {
      const text = await hooks.prompt(sessionID)
      const last = parts.findLast((part) => part.type === "text")
      if (text && last) last.text += `\n\n${text}`
    },
    "tool.execute.before": (call, { args }) => hooks.before({ ...call, input: args }),
    async "tool.execute.after"(call, result) {
      const text = await hooks.after({ ...call, input: call.args }, result?.output)
      if (text) result.output += `\n\n${text}`
    },
    // No hook follows a tool that failed, and other sessions would wait for its lease to expire.
    async event({ event }) {
      if (event.type === "session.compacted") await hooks.compacted(event.properties?.sessionID)
      const part = event.properties?.part
      if (part?.state?.status === "error") await hooks.failed({ ...part, input: part.state.input })
    },
  }
}

async function version2(ctx) {
  // Version 1 calls this too, with a context that has no tools.
  if (!ctx.tool || !existsSync(MEMCTL.program)) return
  const hooks = hooksIn(ctx.location.directory)
  await ctx.mcp.transform((servers) => {
    if (!servers.get("memd")) servers.set("memd", SERVER)
  })
  await ctx.session.hook("context", async (event) => {
    const text = await hooks.context(event.sessionID)
    event.system.push({ type: "text", text: text ? `${text}\n\n${UNLISTED}` : UNLISTED })
  })
  await ctx.session.hook("prompt", async (event) => {
    const text = await hooks.prompt(event.sessionID)
    if (text) event.prompt.text += `\n\n${text}`
  })
  await ctx.tool.hook("execute.before", hooks.before)
  await ctx.tool.hook("execute.after", async (call) => {
    if (call.status === "error") return void (await hooks.failed(call))
    const content = call.result?.content
    const text = await hooks.after(call, content?.[0]?.text)
    if (text && Array.isArray(content)) content.push({ type: "text", text })
  })
}

export default { id: "memd", server: version1, setup: version2 }
