"""Parses and edits the Markdown files of a store. Nothing here does I/O.

Parsers report where things are, as offsets into the text. An edit replaces only those spans (a splice), so
the rest of the file keeps its exact bytes.

- A record's header: `fields` locates it, `header` reads it (with `scalars` and `dates`), `keys` edits it.
- A whole record: `record` edits it, and `patch` diffs two versions.
- An index page: `pointers`, `line` and `page` parse it, `entries` edits it (with `placement` and `relink`),
  and `budget` measures it. `outline` divides it into items, which `sections` moves between pages, and
  `spacing` finds its spare lines.
- Any text: `text` (bytes and line ends), `blocks` and `inline` (Markdown syntax), `clauses` and
  `titles` (shortening), `words`, `credentials` and `sanitize`.
"""
