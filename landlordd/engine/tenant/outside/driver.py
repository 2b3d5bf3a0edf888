"""The driver for outside agent programs, which run in the tenant's container and call out through the gateway.

A program runs until it exits or is ended. It is ended when its tenant is done or evicted, when its user tells it
something, and when it has been silent for too long. Whatever it asks of the host takes one lock, so a claim never
overlaps another claim, a snapshot or the start of a model call.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from landlordd.agent.loop import Evicted, ModelRefused
from landlordd.agent.programs import Program
from landlordd.agent.prompts import briefing
from landlordd.agent.prompts import programs as prompts
from landlordd.agent.prompts.tools import NO_OUTPUT, no_such_tool
from landlordd.agent.tools import mcp_server, offer
from landlordd.agent.tools.builtin_tools import standard_tools
from landlordd.agent.tools.tool import Tool, ToolCall, ToolContext, ToolResult
from landlordd.engine.gateway import Exchange, Gateway, HttpRequest, HttpResponse, Quota, Refusal, ToolOutput
from landlordd.engine.stopping import Activity
from landlordd.engine.tenant.attempt import Attempt
from landlordd.engine.tenant.outside import answers, launch
from landlordd.engine.tenant.outside.transcript import ProgramTranscript
from landlordd.sandbox.protocol import Completed, Sandbox, SandboxError
from landlordd.spec.text import one_line, redact, scrub, without_colour

MAX_MCP_BYTES = 2**20
TOOL_CALLS_PER_STEP = 10
"""A program's calls of Landlord's tools cost it nothing, so an attempt may make only so many for each of its steps."""
_LONGEST_RUN = 7 * 86400
_OUTPUT_BYTES = 60_000
_REASON_CHARS = 1000
_PREPARE_SECONDS = 60
_REPLY_SECONDS = 10
"""A program may call a tool before its model's reply has ended. The tool waits this long for that."""
_NOT_SERVED = {"workflow", *(tool.name for tool in standard_tools() if tool.in_sandbox)}
"""A program has its own tools for files and commands, and a workflow would close the container that it runs in."""


class ProgramDriver:
    """This driver runs the attempt's program, and makes the claims that the program leaves unmade."""

    async def work(self, attempt: Attempt) -> None:
        assert attempt.program
        await _Supervisor(attempt, attempt.program).work()


@dataclass
class _Run:
    """A run lasts from one start of the program to its end."""

    resumes: bool
    replies_before: int
    active_at: float = field(default_factory=time.monotonic)
    must_end: asyncio.Event = field(default_factory=asyncio.Event)
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)
    timed_out: bool = False
    output: bytes = b""
    """This is the latest of its output, for when it does not exit by itself."""

    def watch(self, data: bytes, dropped: int) -> None:
        self.output = (self.output + data)[-_OUTPUT_BYTES:]


class _Supervisor:
    """The supervisor starts, serves and ends the program of one attempt."""

    def __init__(self, attempt: Attempt, program: Program) -> None:
        record, contract, job = attempt.record, attempt.assignment.contract, attempt.journal.state.job
        self._attempt = attempt
        self._program = program
        self._tools = {name: tool for name, tool in attempt.tools.items() if name not in _NOT_SERVED}
        self._transcript = ProgramTranscript(attempt.journal, attempt.roster, record, self._tools)
        self._lock = asyncio.Lock()
        self._model_calls = Activity()
        self._run = _Run(resumes=False, replies_before=0)
        self._run.must_end.set()  # No process is served before the program has started.
        self._run.has_ended.set()
        self._refusal: str | None = None
        self._can_resume = program.resume_command is not None and self._transcript.model == attempt.model
        self._notes = list(self._transcript.unanswered)
        """The program is given these when it next starts."""
        self._gateway = Gateway(
            attempt.caller,
            Quota(record.number, record.attempt, contract.max_steps, contract.max_dollars),
            [attempt.model, *map(job.model_id, job.models)],
            self._keep,
            routes={launch.MCP_PATH: self._serve_mcp},
            around=self._model_call,
        )

    async def work(self) -> None:
        attempt, record, workspace = self._attempt, self._attempt.record, self._attempt.workspace
        workspace.container.replaced = record.touched and bool(self._transcript.session or not workspace.keeps_files)
        if attempt.assignment.serves_whole_goal:
            attempt.roster.list_as_main(record)
        if attempt.assignment.knows_baseline:
            await attempt.baseline.wait_briefly()  # A program cannot be told of it between its steps.
        try:
            async with self._gateway:
                while not attempt.claims.is_done():
                    await self._run_once()
        except Evicted as eviction:
            attempt.roster.update(record, findings=self._transcript.findings() or None)
            if isinstance(eviction, ModelRefused):
                attempt.note_refusal()
            raise

    async def _run_once(self) -> None:
        sandbox = await self._attempt.sandbox()
        await self._attempt.stop.hold_if_ending()
        done, self._run.timed_out = None, False
        # The next container is asked for above, which replaces a lost one and raises every other failure.
        with suppress(SandboxError):
            done = await self._supervise(sandbox, await self._command(sandbox))
        async with self._lock:  # A claim may still be under way.
            if self._attempt.claims.is_done():
                return
            self._gateway.check()
            if done:
                await self._after_exit(done)
            elif self._run.timed_out:
                self._after_timeout()
            else:
                # It may have been ended before it saved what it was last told.
                self._notes = list(dict.fromkeys([*self._transcript.unanswered, *self._notes]))

    async def _command(self, sandbox: Sandbox) -> str:
        """Store what the program is about to be told, and return the command that starts it."""
        attempt, transcript, run = self._attempt, self._transcript, partial(sandbox.run, timeout=_PREPARE_SECONDS)
        url = await self._gateway.url_in(sandbox)
        resumes = self._can_resume and transcript.has_begun and (await run(launch.has_state(transcript.session))).ok
        with attempt.journal.transaction():
            attempt.roster.update(attempt.record, touched=True)
            if resumes:
                transcript.add_news(prompt := self._take_news(resumes=True) or prompts.GO_ON)
            else:
                transcript.open(attempt.model, prompt := self._whole_prompt())
        self._run, self._refusal = _Run(resumes, transcript.replies), None
        self._can_resume = self._program.resume_command is not None
        if not resumes and not (cleared := await run(launch.clear_state(transcript.session))).ok:
            raise Evicted(f"its home folder cannot be prepared: {one_line(cleared.report(), _REASON_CHARS)}")
        await attempt.journal.database.flush()
        provider, model = attempt.caller.registry.locate(attempt.model)
        variables = launch.variables(
            url, transcript.session, model, provider.api, attempt.effort, attempt.command_timeout
        )
        return launch.start(self._program, prompt, variables, resumes=resumes)

    def _whole_prompt(self) -> str:
        attempt, has_mcp = self._attempt, self._program.has_mcp
        owes_data = any(claim.schema != {"type": "object"} for claim in attempt.claims.owed)
        return briefing.joined(
            attempt.first_message(),
            prompts.how_to_call(self._definitions(), has_mcp=has_mcp, owes_data=owes_data),
            briefing.section(prompts.STANDING_SECTION, attempt.system_prompt()),
            prompts.since_the_start(self._transcript.findings(), self._take_news(resumes=False)),
        )

    def _take_news(self, *, resumes: bool) -> str:
        """A conversation that has gone on since a rejection is not told of it again: the fault may be corrected."""
        notes, self._notes = self._notes, []
        outcomes = [] if resumes and self._transcript.has_replied else self._outcomes_of_claims()
        untold = [each for each in outcomes if not any(each in note for note in notes)]
        return briefing.joined(*notes, *untold, self._attempt.take_news())

    def _outcomes_of_claims(self) -> list[str]:
        """A program gets no result from a claim that is made for it, or from a call during which it is ended."""
        record, claims, outcomes = self._attempt.record, self._attempt.claims, []
        if record.passed and claims.owed:
            outcomes.append(prompts.passed(record.passed, claims.owed[0].tool))
        if record.rejections and record.last_rejection:
            outcomes.append(prompts.not_accepted(record.last_rejection))
        call = self._transcript.last_served
        if call and call.name == claims.give_up_tool and isinstance(reason := call.input.get("reason"), str):
            outcomes.append(prompts.gave_up(reason))
        return outcomes

    async def _supervise(self, sandbox: Sandbox, command: str) -> Completed | None:
        """Return None if the program had to be ended. Raises what the gateway or the sandbox does."""
        run = self._run
        running = asyncio.create_task(
            sandbox.run(command, timeout=_LONGEST_RUN, max_output=_OUTPUT_BYTES, watch=run.watch)
        )
        reasons = (run.must_end.wait(), self._gateway.until_failed(), self._until_silent(run))
        tasks = [running, *map(asyncio.create_task, reasons)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            run.must_end.set()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            run.has_ended.set()
        return None if running.cancelled() else running.result()

    async def _until_silent(self, run: _Run) -> None:
        """The program's own commands cannot be timed, so the time between its calls is."""
        timeout = self._attempt.command_timeout
        while (left := run.active_at + timeout - time.monotonic()) > 0:
            await asyncio.sleep(left)
            if self._lock.locked() or self._model_calls.count:
                run.active_at = time.monotonic()
        run.timed_out = True

    def _after_timeout(self) -> None:
        run, name, seconds = self._run, self._program.name, self._attempt.command_timeout
        self._transcript.add_output(name, Completed(run.output.decode(errors="replace"), 0, timed_out=True))
        if self._transcript.replies == run.replies_before:
            raise Evicted(f"{name} made no model call and did not exit within its command_timeout of {seconds:g} s")
        self._notes.append(prompts.timed_out(seconds))

    async def _after_exit(self, done: Completed) -> None:
        program, transcript = self._program, self._transcript
        output = without_colour(done.output)
        if program.answers_in_output or not done.ok:
            transcript.add_output(program.name, done)
        if self._refusal is not None:
            raise ModelRefused(f"the model refused ({self._refusal or 'no category given'})")
        if done.ok:
            await self._claim_the_rest((output.strip() if program.answers_in_output else "") or transcript.last_said)
        elif self._run.resumes and transcript.replies == self._run.replies_before:
            # What it saved may have been cut short when it was ended, so it gets a new conversation.
            self._can_resume, self._notes = False, list(transcript.unanswered)
        else:
            ending = one_line(f"{self._masked(output).strip()[-_REASON_CHARS:]} {done.ending}", 2 * _REASON_CHARS)
            raise Evicted(f"{program.name} failed: {ending}")

    def _masked(self, text: str) -> str:
        """Mask a text before its start is cut off, since the end of a secret could not be recognised later."""
        return redact(text, self._attempt.journal.state.secrets().values())

    async def _claim_the_rest(self, words: str) -> None:
        """Stop at the first claim that is rejected. A message from the user must be heard before any is made."""
        attempt, claims, record = self._attempt, self._attempt.claims, self._attempt.record
        claims.last_said = answers.end_of(self._masked(words))

        async def finish(given: dict[str, Any], context: ToolContext) -> ToolResult:
            return await claims.finish(claims.last_said)

        while not (claims.is_done() or attempt.has_unread_messages):
            if claim := next(iter(claims.owed), None):
                given = answers.claim_input(claim.schema, words, record.last_claims.get(claim.name))
                result = await self._use(self._tools[claim.tool], given)
            else:
                result = await self._use(Tool("finish", "", {}, finish, repeatable=True, writes=False), {})
            if result.is_error:
                return

    @asynccontextmanager
    async def _model_call(self, results: Sequence[ToolOutput]) -> AsyncIterator[None]:
        """A program is between its commands when it calls its model, so that is the time to save it or to end it."""
        attempt, run = self._attempt, self._run
        self._transcript.add_awaited(results)
        async with self._lock:
            if not run.must_end.is_set():
                with suppress(SandboxError):
                    await attempt.workspace.save_step()
            if attempt.has_unread_messages:
                run.must_end.set()
        if run.must_end.is_set():
            await run.has_ended.wait()
            raise Refusal(prompts.ENDED, 409)
        try:
            with self._model_calls.during():
                yield
        finally:
            run.active_at = time.monotonic()

    def _keep(self, exchange: Exchange) -> None:
        reply = exchange.reply
        self._transcript.add_exchange(exchange)
        self._refusal = (reply.refusal or "") if reply.stop_reason == "refusal" else None
        self._attempt.workspace.container.worked()

    def _definitions(self) -> list[dict[str, Any]]:
        return offer.definitions(self._tools, self._attempt.workspace.network.policy)

    async def _serve_mcp(self, request: HttpRequest) -> HttpResponse:
        if request.method != "POST":
            return HttpResponse(405)
        if len(request.body) > MAX_MCP_BYTES:
            raise Refusal(f"a call of a tool may take {MAX_MCP_BYTES >> 20} MiB", 413)
        reply = await mcp_server.answer(await self._gateway.parse(request.body), self._definitions(), self._serve_call)
        return HttpResponse(202) if reply is None else HttpResponse(200, json.dumps(reply).encode())

    async def _serve_call(self, name: str, given: dict[str, Any]) -> ToolResult:
        attempt, run = self._attempt, self._run
        if name not in self._tools:
            return ToolResult(no_such_tool(name, (each["name"] for each in self._definitions())), is_error=True)
        async with self._lock:
            await self._model_calls.let_finish(_REPLY_SECONDS)
            if run.must_end.is_set():
                return ToolResult(prompts.ENDED, is_error=True)
            if self._transcript.tool_calls >= (most := TOOL_CALLS_PER_STEP * attempt.assignment.contract.max_steps):
                raise Evicted(f"it called Landlord's tools {most:,} times, which is all that its max_steps allows")
            attempt.claims.last_said = self._transcript.last_said
            result = await self._use(self._tools[name], given)
            run.active_at = time.monotonic()
            try:
                is_over = attempt.claims.is_done()
            except Evicted:
                is_over = True
            if is_over:
                run.must_end.set()
        if is_over:
            await run.has_ended.wait()  # With no reply until then, it begins nothing more.
        return result

    async def _use(self, tool: Tool, given: dict[str, Any]) -> ToolResult:
        attempt, transcript = self._attempt, self._transcript
        call = ToolCall(f"landlord-{transcript.tool_calls}", tool.name, given)
        attempt.call_key = transcript.tool_calls, None
        result = await attempt.use(tool, call, partial(transcript.add_call, call))
        result = replace(result, text=scrub(result.text) if result.text.strip() else NO_OUTPUT)
        with attempt.journal.transaction():
            transcript.add_result(call, result)
            if result.effect:
                result.effect()
        return result
