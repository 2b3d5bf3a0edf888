"""Prometheus metrics, read from the engine at each scrape. None names a user or a job."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from landlordd.engine.engine import Engine
from landlordd.server.doctor import free_disk_space
from landlordd.spec.states import JobStatus
from landlordd.spec.version import __version__


async def scrape(engine: Engine) -> bytes:
    free = await free_disk_space(engine.settings)
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_EngineCollector(engine, free))
    return generate_latest(registry)


class _EngineCollector(Collector):
    """This reads the engine's counters for one scrape."""

    def __init__(self, engine: Engine, free_bytes: int) -> None:
        self._engine = engine
        self._free_bytes = free_bytes

    def collect(self) -> Iterator[Metric]:
        services = self._engine.services
        totals, slots = services.accounts.totals, services.slots
        stored = dict.fromkeys(JobStatus, 0) | self._engine.count_by_status()
        ended = {status: totals.endings[status] for status in JobStatus if status.has_ended}
        yield _gauge("info", "The daemon's version.", {__version__: 1}, "version")
        yield _gauge("jobs", "Stored jobs.", stored, "status")
        yield _counter("jobs_ended", "Runs of jobs that have ended.", ended, "status")
        yield _gauge("slots", "Tenants that may run at once.", slots.size)
        yield _gauge("slots_taken", "Tenants, setups and checks that are running.", slots.taken)
        yield _gauge("slots_waiting", "Those that wait for a slot.", slots.waiting)
        yield _gauge(
            "model_calls_in_flight", "Model calls that await their reply.", services.shutdown.model_calls.count
        )
        waits = {model: backoff.remaining for model, backoff in services.backoffs.items()}
        yield _gauge("model_wait_seconds", "What is left of a wait for the model API.", waits, "model")
        yield _gauge("model_backoff_seconds", "The longest of those waits.", max(waits.values(), default=0))
        yield _counter("model_calls", "Model calls whose usage is known.", totals.calls, "model")
        yield _counter("model_dollars", "What they cost.", totals.dollars, "model")
        yield _counter("model_tokens", "What they used.", totals.tokens, "model", "kind")
        yield _gauge("journal_bytes", "The size of what the journal holds.", services.database.used_bytes())
        yield _gauge("disk_free_bytes", "Free space on the disk of the state folder.", self._free_bytes)


def _gauge(name: str, meaning: str, values: float | Mapping[Any, float], *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"landlord_{name}", meaning, labels=labels), values)


def _counter(name: str, meaning: str, values: Mapping[Any, float], *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"landlord_{name}", meaning, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: float | Mapping[Any, float]) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family
