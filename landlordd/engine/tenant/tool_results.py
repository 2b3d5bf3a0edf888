"""Gets a tool's result ready for the model: cut to its room, with its images stored and the new files noted."""

from contextlib import suppress
from dataclasses import replace

from landlordd.agent.prompts import tools as prompts
from landlordd.agent.tools.tool import Tool, ToolResult
from landlordd.engine.tenant.workspace import Workspace
from landlordd.sandbox.files import CannotSave
from landlordd.sandbox.protocol import Refused, SandboxError
from landlordd.spec.text import head_and_tail, scrub
from landlordd.store.journal.state import JobState

_MIN_CHARS_TO_SAVE = 1000
"""With less room than this, the line that names the file would crowd the result out."""


class ToolResults:
    """This finishes the results of one attempt.

    The call itself has succeeded by then, so a container that fails here is left for the next call to find.
    """

    def __init__(self, workspace: Workspace, state: JobState, *, has_container: bool) -> None:
        self._workspace = workspace
        self._state = state
        self._has_container = has_container
        self._noted: set[str] = set()

    async def finish(self, tool: Tool, result: ToolResult, room: int) -> ToolResult:
        for image in result.images:
            self._state.add_image(image.ref.id, image.data)
        text = result.text if result.is_fitted else await self._fit(result.text, min(room, tool.max_result_chars))
        if tool.in_sandbox and tool.writes and (paths := await self._unnoted_files()):
            text = prompts.with_note(text, prompts.new_files(paths))
        return replace(result, text=text, is_fitted=True)

    async def _fit(self, text: str, limit: int) -> str:
        if len(text) <= limit:
            return text
        if self._has_container and limit >= _MIN_CHARS_TO_SAVE:
            sandbox = (await self._workspace.container.ready()).sandbox
            with suppress(SandboxError, Refused):
                if log := await sandbox.save_output(scrub(text)):
                    note = prompts.output_kept(log.path, is_whole=log.is_whole)
                    return prompts.with_note(head_and_tail(text, limit - len(note)), note)
        return head_and_tail(text, limit)

    async def _unnoted_files(self) -> list[str]:
        with suppress(SandboxError, CannotSave):
            paths = [path for path in await self._workspace.new_files() if path not in self._noted]
            self._noted.update(paths)
            return paths
        return []
