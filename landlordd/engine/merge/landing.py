"""Merges the changes of other jobs onto a landing's source, one job after another, and checks the result."""

from landlordd.agent.prompts import integrator as prompts
from landlordd.engine.merge.delivery import Delivery
from landlordd.spec.event_types import JobWarning, Progress
from landlordd.spec.text import some_of
from landlordd.store.journal.records import StoredWork


async def land(delivery: Delivery) -> None:
    """No model is called unless a merge conflicts or a check fails. A resume goes on after the last job merged."""
    journal, snapshots, state = delivery.journal, delivery.snapshots, delivery.journal.state
    landed = state.landed_work()
    for work in state.work_to_land()[len(landed) :]:
        job, files = work.about.job, landed[-1].snapshot if landed else snapshots.source
        journal.emit(Progress(stage="merge", text=f"merging job {job}"))
        # The files that the job started from become the common ancestor, whatever the repository's history is.
        ours = await snapshots.with_parent(files, work.base, f"Before {job}")
        theirs = await snapshots.with_parent(work.snapshot, work.base, f"Job {job}")
        delivery.integrator.names |= {ours: prompts.TARGET, theirs: prompts.landed_job(job)}
        state.set_purpose(ours, prompts.target_purpose(each.about.subject for each in landed))
        state.set_purpose(theirs, prompts.landed_purpose(job, work.about.goal, work.about.summary))
        joined = await delivery.merger.join([ours, theirs])
        if joined.failed:
            return
        merged = await snapshots.with_parent(joined.commit, files, f"Land {job}")
        adds_nothing = await snapshots.tree_id(merged) == await snapshots.tree_id(files)
        landed.append(StoredWork(about=work.about, snapshot=merged))
        with journal.transaction():
            state.set_landed_work(landed)
            if adds_nothing:
                journal.emit(JobWarning(text=f"job {job} adds nothing to these files"))
    await delivery.deliver(delivery.kept())
    if not delivery.tenants.escalated:
        summaries = delivery.tenants.roster.summaries()
        how = "" if summaries else " Nothing conflicted."
        done = f"Landed {some_of((each.about.job for each in landed), 20)}.{how}"
        delivery.summary = "\n\n".join([done, *filter(None, summaries.values())])
