"""One batch of documents through the crawled plug-ins, text extraction and the parsed plug-ins."""

from collections.abc import Sequence
from functools import cached_property

from xxhash import xxh3_128_hexdigest

from indexfeed.clients import tesseract
from indexfeed.model.access.acl import Acl, EditableAcl
from indexfeed.model.content.document import Document, pack
from indexfeed.model.content.media_types import Trust
from indexfeed.model.content.no_text import Cause, cause_in
from indexfeed.model.contracts.forgetting import FORGOTTEN, Forgotten
from indexfeed.model.contracts.outcomes import Failed, Skipped
from indexfeed.model.contracts.source import SourceSettings
from indexfeed.model.stopwatch import Stopwatch
from indexfeed.pipeline.extract.child import Refusal
from indexfeed.pipeline.extract.extractor import Container, Extractor, file_name
from indexfeed.pipeline.extract.tidy import Extracted
from indexfeed.pipeline.plugins.plugin import Plugin
from indexfeed.pipeline.plugins.structure import Structure, add_passages_to_content, keep_in_step
from indexfeed.pipeline.results import Reading, Ready, Result, Withheld

_BARRIERS_KEPT = 200

Flow = list[Document | Skipped | Failed]
"""What has become of each document of a batch so far."""


class Stages:
    """Thread-safe."""

    def __init__(
        self,
        settings: SourceSettings,
        plugins: Sequence[Plugin],
        extractor: Extractor,
        stopwatch: Stopwatch,
        forgotten: Forgotten,
    ) -> None:
        self.barriers: set[str] = set()
        """Some of the principals that plug-ins have denied, or restricted to."""
        self._settings = settings
        self._plugins = plugins
        self._extractor = extractor
        self._stopwatch = stopwatch
        self._forgotten = forgotten

    def run(
        self, documents: Sequence[Document], acls: Sequence[Acl], trust: Trust | None = None, members: bool = False
    ) -> list[Result]:
        """One result for each document, in order."""
        flow: Flow = list(documents)
        if self._forgotten:  # members, which no parser or plug-in may see
            flow = [Skipped(one.id, FORGOTTEN) if self._forgotten.holds(one.id) else one for one in documents]
        plugins = self._plugins
        if plugins:
            for document, acl in zip(documents, acls, strict=True):
                document.acl = EditableAcl(set(acl.allow), set(acl.deny))
        crawled = [plugin for plugin in plugins if plugin.settings.stage == "crawled"]
        textless = {at for at, document in enumerate(documents) if document.content is None} if crawled else set()
        self._apply(crawled, flow, members)
        extracted, containers = self._extract(flow, textless, trust)
        if crawled:
            for one in flow:
                if isinstance(one, Document) and one.passages:
                    add_passages_to_content(one)
        if parsed := [plugin for plugin in plugins if plugin.settings.stage == "parsed"]:
            self._judge_text(parsed, flow, extracted, members)
        if plugins:
            results = [
                self._finish_edited(one, acl) if type(one) is Document else one
                for one, acl in zip(flow, acls, strict=True)
            ]
        else:
            results = [_finish(one, acl) if type(one) is Document else one for one, acl in zip(flow, acls, strict=True)]
        for at, result in enumerate(results):
            if type(result) is Ready and (at in extracted or result.document.notes):
                result.container = containers.get(at)
                result.reading = _reading(extracted.get(at), cause_in(result.document.notes))
        return results  # type: ignore[return-value]

    def _judge_text(
        self, plugins: Sequence[Plugin], flow: Flow, extracted: dict[int, Extracted], members: bool
    ) -> None:
        """Applies the parsed plug-ins. If one can keep people out, a scan waits until it can judge its text."""
        judge_text = any(one.judges for one in plugins) and any(one.reads_text for one in plugins)
        must_wait = judge_text and self._expects_ocr
        judged = []
        for at, one in extracted.items():
            document = flow[at]
            assert isinstance(document, Document)
            if must_wait and one.has_unread_pages:
                reason = f"a plug-in must see its text first, and {one.missing}"
                flow[at] = Withheld(document.id, reason, _reading(one, cause_in(document.notes)))
            else:
                judged.append(at)
        self._apply(plugins, flow, members)
        for at in judged:
            result = flow[at]
            if isinstance(result, Skipped):
                flow[at] = Withheld(result.id, result.reason, _reading(extracted[at], None))

    @cached_property
    def _expects_ocr(self) -> bool:
        """Also where the job asks for it in vain: a mistyped language must not let a scan past the plug-ins."""
        settings = self._settings.extraction
        return settings.ocr is not False and (settings.asks_for_ocr or bool(tesseract.program()))

    def _extract(
        self, flow: Flow, textless: set[int], trust: Trust | None
    ) -> tuple[dict[int, Extracted], dict[int, Container]]:
        """Both are by position."""
        wanted: dict[int, Document] = {}
        binary = [(at, one) for at, one in enumerate(flow) if type(one) is Document and one.data is not None]
        for at, document in binary:
            if not isinstance(document.data, bytes) or not isinstance(document.fields, dict):
                flow[at] = Failed(document.id, "its data must be bytes, and its fields a dict")
            elif at in textless and document.content is not None:
                continue  # a plug-in has done the parser's work
            elif note := self._settings.extraction.too_large(len(document.data)):
                document.notes += (note,)
            else:
                wanted[at] = document
        extracted, containers = {}, {}
        results = self._extractor.parse(list(wanted.values()), trust) if wanted else []
        for (at, document), parsed in zip(wanted.items(), results, strict=True):
            if isinstance(parsed, Refusal):
                flow[at] = Failed(document.id, parsed.reason)
                continue
            extracted[at] = parsed
            self._extractor.merge(document, parsed)
            if parsed.container and self._settings.archives:
                containers[at] = Container(document.data or b"", file_name(document), parsed.mime_type)
            elif parsed.container:
                document.notes += ("members: left out, as archives is false",)
        for at, document in binary:
            if flow[at] is document and not document.title and isinstance(name := document.fields.get("name"), str):
                document.title = name
        return extracted, containers

    def _finish_edited(self, document: Document, before: Acl) -> Ready | Failed:
        try:
            acl = document.acl._settled(before)
        except ValueError as error:
            return Failed(document.id, str(error))
        if acl is not before and acl != before:
            if not any(plugin.uses_permissions for plugin in self._plugins):
                return Failed(document.id, "a plug-in changed its permissions, though it has uses_permissions = false")
            if len(self.barriers) < _BARRIERS_KEPT:
                self.barriers.update(set(acl.deny).difference(before.deny), *document.acl._restrictions)
        return _finish(document, acl)

    def _apply(self, plugins: Sequence[Plugin], flow: Flow, members: bool) -> None:
        for plugin in plugins:
            going = {at: one for at, one in enumerate(flow) if type(one) is Document}
            ids = [one.id for one in going.values()]
            before = {at: Structure.of(one) for at, one in going.items()}
            with self._stopwatch.timing("plugins"):
                results, seconds = plugin.apply(list(going.values()), members)
            self._stopwatch.note_documents("plugins", ids, seconds)
            for at, result in zip(going, results, strict=True):
                flow[at] = result
                if isinstance(result, Document) and (result.outline or result.passages):
                    keep_in_step(result, before[at])


def _reading(extracted: Extracted | None, no_text: Cause | None) -> Reading:
    return Reading(extracted.parser, no_text, extracted.ocr_key) if extracted else Reading(no_text=no_text)


def _finish(document: Document, acl: Acl) -> Ready | Failed:
    document.data = None
    try:
        packed = pack(document)
    except (ValueError, TypeError, AttributeError) as error:
        return Failed(document.id, str(error))
    return Ready(document.id, document, acl, packed, xxh3_128_hexdigest(packed))
