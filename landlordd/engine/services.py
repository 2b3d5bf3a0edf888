"""What all the jobs of one engine share."""

from collections import defaultdict
from dataclasses import dataclass, field

from landlordd.agent.tools.toolbox import Toolbox
from landlordd.engine.budget.quotas import Accounts
from landlordd.engine.containers.install_cache import InstallCache
from landlordd.engine.containers.setup import SetupCache
from landlordd.engine.containers.slots import Slots
from landlordd.engine.evidence.baseline import FoundPrograms
from landlordd.engine.job_files import JobFolders
from landlordd.engine.schemas import Schemas
from landlordd.engine.stopping import Shutdown
from landlordd.engine.tenant.attempt import Driver
from landlordd.engine.tenant.tool_versions import ToolVersions
from landlordd.engine.validate import Validator
from landlordd.engine.workflows.catalog import Catalog
from landlordd.model.backoff import Backoff
from landlordd.model.protocol import Model
from landlordd.model.registry import ModelRegistry
from landlordd.sandbox.files import LayerCache
from landlordd.sandbox.protocol import Backend
from landlordd.spec.settings import Settings
from landlordd.store.journal.database import Database


@dataclass
class Services:
    """The services are the parts that last as long as the engine. A run hands each of its parts those that it uses."""

    settings: Settings
    database: Database
    backend: Backend
    model: Model
    registry: ModelRegistry
    driver: Driver
    tools: Toolbox
    schemas: Schemas = field(default_factory=Schemas)
    backoffs: defaultdict[str, Backoff] = field(default_factory=lambda: defaultdict(Backoff))
    """Each model has a back-off of its own."""
    tool_versions: ToolVersions = field(default_factory=ToolVersions)
    found_programs: FoundPrograms = field(default_factory=FoundPrograms)
    shutdown: Shutdown = field(default_factory=Shutdown)

    def __post_init__(self) -> None:
        settings = self.settings
        self.slots = Slots(settings.max_tenants or 0)
        self.accounts = Accounts(self.database, settings.quotas)
        self.folders = JobFolders(settings.state_dir)
        self.setups = SetupCache(settings.state_dir, self.folders)
        self.installs = InstallCache(settings)
        self.layers = LayerCache(settings, self.backend)
        self.catalog = Catalog(settings.workflows_dir, self.schemas)
        self.validator = Validator(settings.agent_types, self.tools, self.registry, self.model, self.schemas)
