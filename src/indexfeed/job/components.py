"""Builds a job's components (sources, directories, aliasers, target) on first use, and closes them together."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import Any, cast

from sqlalchemy.engine import URL

from indexfeed.access.reach import Reach
from indexfeed.access.resolver import KnownIds, Resolver
from indexfeed.clients.sql.url import parse_url
from indexfeed.job.context import ComponentContext, Sharing, reveal
from indexfeed.job.file.job_file import NEEDS_POSTGRES, JobFile, Section, applies
from indexfeed.job.identity.known_names import known_names
from indexfeed.job.identity.known_people import KnownPeople
from indexfeed.job.origin import identity_of
from indexfeed.ledger.ledger import Ledger, open_ledger
from indexfeed.model.access.naming import Naming
from indexfeed.model.contracts.directory import Aliaser, Directory
from indexfeed.model.contracts.embedder import Embedder
from indexfeed.model.contracts.forgetting import Forgotten
from indexfeed.model.contracts.live import Followable
from indexfeed.model.contracts.source import Source
from indexfeed.model.contracts.target import Crawled, Target
from indexfeed.model.contracts.translation import People, Translates, Translator
from indexfeed.model.digest import digest
from indexfeed.model.stopwatch import Stopwatch
from indexfeed.pipeline.extract.extractor import Ocr
from indexfeed.pipeline.keyed_source import KeyedSource
from indexfeed.pipeline.pipeline import Pipeline
from indexfeed.pipeline.plugins.needs import Need, needs_of
from indexfeed.pipeline.plugins.plugin import Plugin


class Components(ExitStack):
    def __init__(self, file: JobFile, ledger: Ledger) -> None:
        super().__init__()
        self.file = file
        self.settings = file.settings
        self.ledger = ledger
        self.home = ledger
        """The real ledger, which holds the memberships and which a cluster's workers use.

        During a rebuild, `ledger` is a copy.
        """
        self.is_trial = False
        """If set, components get no stored checksums, and an empty store that is thrown away."""
        self.is_rehearsal = False
        """If set, the ledger is a copy, and the target only records what it would write."""
        self.sharing = Sharing()
        """Applies to the components that are built after it is set."""
        self._plugins: dict[str, list[Plugin]] = {}
        self._needs: dict[str, list[Need]] = {}
        self._found_names: dict[str, set[str]] = {}
        stored = ledger.facts.get("job")
        if stored and file.settings.name and stored != file.settings.name:
            raise file.error("name", f'the ledger belongs to the job "{stored}"; use that name, or another ledger')
        # The stored name wins over one made from the path. So a job keeps its name if it is moved or if it loses its
        # ledger.
        self.job = file.settings.name or stored or f"job-{digest(ascii(file.path.resolve().as_posix()))[:12]}"
        sections = [*file.sources.values(), *file.directories.values()]
        # Include directories that were removed from the job, because their memberships may still deny.
        owners = [*(section.settings for section in sections), *ledger.memberships.states().values()]
        self._authorities = frozenset(owner.authority.lower() for owner in owners if owner.authority)

    @cached_property
    def target(self) -> Target[Any]:
        target: Target[Any] = self._build(self.file.target)
        return target

    @cached_property
    def embedder(self) -> Embedder[Any] | None:
        return self._build(self.file.embedding) if self.file.embedding else None

    @cached_property
    def translating(self) -> Translates | None:
        """The target, if it has accounts of its own."""
        return cast(Translates, self.target) if issubclass(self.file.target.extension, Translates) else None

    @cached_property
    def crawled(self) -> Crawled | None:
        """The target, if its engine fetches the documents by crawling."""
        return cast(Crawled, self.target) if issubclass(self.file.target.extension, Crawled) else None

    @cached_property
    def people(self) -> People:
        return KnownPeople(self.file, self.ledger, self.aliasing)

    @cached_property
    def ocr(self) -> Ocr:
        return Ocr(self.home.ocr_texts)

    def translator(self) -> Translator | None:
        """The target's translator of ACLs, if it has one, for the current memberships."""
        return self.translating.translator(self.people) if self.translating else None

    def source(self, name: str) -> Source[Any]:
        source: Source[Any] = self._build(self.file.sources[name], self._plugins_for(name))
        if any(attribute.key or attribute.hash for attribute in source.settings.attributes.values()):
            return KeyedSource(source, any(plugin.uses_permissions for plugin in self._plugins_for(name)))
        return source

    def directory(self, name: str) -> Directory[Any]:
        directory: Directory[Any] = self._build(self.file.directories[name])
        return directory

    def followed(self, section: Section) -> Followable:
        """A live source or directory, only for its stream."""
        followed: Followable = self._build(section)
        return followed

    def pipeline(self, name: str, source: Source[Any], stopwatch: Stopwatch | None = None) -> Pipeline:
        """The source's pipeline. Close it after the run, or its processes live until the components are closed."""
        pipeline = Pipeline(name, source, self._plugins_for(name), self.ocr, stopwatch, self.forgotten(name))
        return self.enter_context(closing(pipeline))

    def forgotten(self, name: str) -> Forgotten:
        ledger = self.ledger if self.is_trial else self.home  # a trial's home may be blank
        return ledger.forgotten.of(identity_of(self.file, ledger, name))

    def needs(self, name: str, source: Source[Any] | None = None) -> list[Need]:
        """The fields that the source's `acl` and rules need."""
        if name not in self._needs:
            numbered = enumerate(self.settings.plugins, 1)
            plugins = [(f"plugins[{number}]", one) for number, one in numbered if applies(one.sources, name)]
            self._needs[name] = needs_of(name, source or self.source(name), plugins)
        return self._needs[name]

    def resolver(self, name: str) -> Resolver:
        """A new resolver for the source or directory called `name`."""
        aliasers = [aliaser for aliaser in self.aliasers if applies(aliaser.settings.sources, name)]
        memberships = self.home.memberships
        ids = sorted(state.ids for state in memberships.states().values() if state.ids)
        known = KnownIds(digest(ids), memberships.labels, memberships.strangers) if ids else None
        drops = self.settings.unmapped_deny == "drop"
        reach = Reach(known_names(self.file, self.home))
        return Resolver(aliasers, self.naming(None), drops, known, reach, self.translator)

    def aliasing(self, name: str) -> str:
        """A digest of the settings that decide the user names of the source or directory called `name`."""
        aliasers = [section for section in self.file.aliasers if applies(section.settings.sources, name)]
        rules = [(section.type, section.settings.model_dump(mode="json", exclude={"sources"})) for section in aliasers]
        return digest([self.settings.ignore_case, rules])

    def is_plain(self, name: str, when_synced: str | None) -> bool:
        """Whether `name` has no aliaser, and had none when it was synced.

        `when_synced` is its `aliasing` at that time, if any. A change of `ignore_case` since then also makes this
        false.
        """
        return self.aliasing(name) == self.plain_aliasing and when_synced in (None, self.plain_aliasing)

    @property
    def plain_aliasing(self) -> str:
        """What `aliasing` gives without an aliaser."""
        return digest([self.settings.ignore_case, []])

    @cached_property
    def aliasers(self) -> list[Aliaser[Any]]:
        return [self._build(section) for section in self.file.aliasers]

    def _plugins_for(self, name: str) -> list[Plugin]:
        if name not in self._plugins:
            section = self.file.sources[name]
            # If the source brings its own directory, its authority names only that directory's groups. A rule's author
            # does not mean those.
            authority = None if section.extension.own_directory(section.settings) else section.settings.authority
            self._plugins[name] = [
                Plugin(settings, self._context(f"plugins[{number}]", authority))
                for number, settings in enumerate(self.settings.plugins, 1)
                if applies(settings.sources, name)
            ]
        return self._plugins[name]

    def _build(self, section: Section, plugins: Sequence[Plugin] = ()) -> Any:
        context = self._context(section.place, getattr(section.settings, "authority", None), plugins)
        component = section.extension(section.settings, context)
        self.callback(component.close)
        return component

    def _context(self, place: str, authority: str | None, plugins: Sequence[Plugin] = ()) -> ComponentContext:
        naming = self.naming(authority)
        return ComponentContext(self.job, naming, self.file, self.ledger, place, plugins, self.is_trial, self.sharing)

    def naming(self, authority: str | None) -> Naming:
        return Naming(authority, self._authorities, self.settings.ignore_case, self._find_names)

    def _find_names(self, text: str) -> set[str]:
        """The known principals that contain `text`.

        Caching is safe: only sources ask, and they run after the directories.
        """
        if text not in self._found_names:
            self._found_names[text] = self.home.memberships.holding(text) | self.home.groups.holding(text)
        return self._found_names[text]


@contextmanager
def open_components(file: JobFile, create: bool = False) -> Iterator[Components]:
    """Opens the job's ledger and components. Without `create`, nothing is written for a job that has never run."""
    with open_ledger(ledger_url(file), create) as ledger, Components(file, ledger) as components:
        if create and ledger.facts.get("job") is None:
            ledger.facts.put({"job": components.job})
        yield components


def ledger_url(file: JobFile) -> URL:
    if file.settings.ledger is None:
        return URL.create("sqlite", database=str(file.state_folder / "ledger.sqlite"))
    text = reveal(file, "ledger", file.settings.ledger)
    secret = file.settings.ledger_password
    password = None if secret is None else reveal(file, "ledger_password", secret)
    try:
        url = parse_url(text, file.folder, password=password)
    except ValueError as error:
        is_jdbc = text.strip().lower().startswith("jdbc:")
        hint = " (a database that is reached only through a JDBC jar cannot hold the ledger)" if is_jdbc else ""
        raise file.error("ledger", f"{error}{hint}") from None
    if file.settings.cluster and url.get_backend_name() != "postgresql":
        raise file.error("ledger", NEEDS_POSTGRES)
    return url
