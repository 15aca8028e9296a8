-- Goes through warplens as a Neovim user would, and prints what it saw as JSON. The configuration is the docs' own.
local seen = { messages = {} }
vim.notify = function(message) table.insert(seen.messages, message) end

local function wait(what, condition)
  assert(vim.wait(60000, condition, 20), "timed out waiting for " .. what .. ", having seen " .. vim.inspect(seen))
end

local function diagnostics(buffer)
  return vim.tbl_map(function(each) return { each.lnum, each.col, each.code } end, vim.diagnostic.get(buffer))
end

vim.cmd.edit("kernel.cu")
local buffer = vim.api.nvim_get_current_buf()
wait("the failure", function() return #diagnostics(buffer) > 0 end)
seen.opened = diagnostics(buffer)

vim.api.nvim_win_set_cursor(0, { 3, 6 })
vim.cmd.normal("K")
wait("the hover", function() return vim.b[buffer].lsp_floating_preview ~= nil end)
local float = vim.b[buffer].lsp_floating_preview
seen.hover = table.concat(vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(float), 0, -1, false), "\n")
vim.api.nvim_win_close(float, true)

vim.api.nvim_win_set_cursor(0, { 1, 20 })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.title == "Check for add.f32" end })
wait("the fix to clear it", function() return #diagnostics(buffer) == 0 end)
vim.cmd.write()

wait("the lens", function()
  local found = vim.lsp.codelens.get({ bufnr = buffer })[1]
  seen.lens = found and found.lens.command.title
  return seen.lens and vim.startswith(seen.lens, "✓")
end)
wait("the hint", function()
  local found = vim.lsp.inlay_hint.get({ bufnr = buffer })[1]
  seen.hint = found and found.inlay_hint.label
  return seen.hint == "1 match"
end)

vim.cmd('Warplens runTests {"k": "fails"}')
wait("the tests", function() return #seen.messages > 0 end)
seen.tests = diagnostics(vim.fn.bufadd("test_it.py"))
seen.server = vim.api.nvim_get_proc_children(vim.fn.getpid())[1]
io.stdout:write(vim.json.encode(seen))
