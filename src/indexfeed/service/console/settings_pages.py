"""The settings: a form for each section, the whole file as text, and alias tables."""

from collections.abc import Callable
from dataclasses import dataclass, field

from fastapi import Request, Response, UploadFile
from xxhash import xxh3_128_hexdigest

from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.operations.check import Check
from indexfeed.service.console.pages import Posted, console_router, go_to, page
from indexfeed.service.editing import mistakes
from indexfeed.service.editing.alias_tables import EXAMPLES, Choices, Upload
from indexfeed.service.editing.consequences import Consequence
from indexfeed.service.editing.editor import Editor
from indexfeed.service.editing.filling import filled
from indexfeed.service.editing.masking import Masked
from indexfeed.service.editing.merging import Difference, merged
from indexfeed.service.editing.mistakes import Mistake
from indexfeed.service.editing.places import named
from indexfeed.service.editing.sections import KINDS, find_subject, types_of
from indexfeed.service.editing.tables import changed
from indexfeed.service.editing.uploaded_table import CODE_PAGES
from indexfeed.service.inputs import Served, Text
from indexfeed.service.refusals import NotFound, status_of

router = console_router()


@dataclass
class Outcome:
    """What a form is answered with, unless it was saved."""

    status: int = 200
    action: str = "save"
    mistake: Mistake | None = None
    check: Check | None = None
    conflicts: list[Difference] = field(default_factory=list)
    nearby: list[Difference] = field(default_factory=list)
    consequences: list[Consequence] = field(default_factory=list)

    @property
    def keys(self) -> list[str]:
        """What the button that confirms it names."""
        return [one.key for one in self.nearby] + [one.key for one in self.consequences]


@router.get("/settings")
def settings_page(request: Request, service: Served) -> Response:
    masked = service.editor.masked
    return page(request, "settings", file=masked.file, table=masked.shown_table)


@router.get("/settings/add/{place}")
def choose_type(request: Request, service: Served, place: Text) -> Response:
    if place not in KINDS:
        raise NotFound(f"{place!a:.80} cannot be added")
    current = service.job.file.target.type if place == "target" else None
    return page(request, "types", place=place, types=types_of(place), current=current)


@router.api_route("/settings/form", methods=["GET", "POST"])
def section_form(request: Request, service: Served, sent: Posted, place: Text, type: Text = "") -> Response:
    edition = _edition(request, service.editor, sent)
    base = service.editor.shown(edition)
    subject = find_subject(base, place, type)
    groups, name = subject.form(), sent.get("_name", "").strip()
    section = named((*subject.place, name) if subject.needs_name else subject.place)
    fields = [one.name for group in groups for one in group.fields]

    def edited(action: str) -> tuple[str, str | None]:
        path = subject.called(name, base)
        if action == "remove" and len(path) == 2 and not subject.new_type:
            return changed(base.text, path, None), None
        return filled(base.text, path, subject.new_type, groups, sent), section

    def locate(error: IndexfeedError) -> Mistake:
        return mistakes.in_form(error, base.file, section, [*fields, "name"] if subject.needs_name else fields)

    outcome = _submit(request, service.editor, sent, base, edited, locate)
    if isinstance(outcome, Response):
        return outcome
    secret_fields = {one.place: mistakes.field_at(one.place, section, fields) for one in outcome.consequences}
    shown = {"place": place, "subject": subject, "groups": groups, "secret_fields": secret_fields}
    return page(request, "section", outcome.status, edition=edition, sent=sent, outcome=outcome, **shown)


@router.api_route("/settings/text", methods=["GET", "POST"])
def whole_file(request: Request, service: Served, sent: Posted) -> Response:
    edition = _edition(request, service.editor, sent)
    base = service.editor.shown(edition)
    text = sent.get("text", base.text).removeprefix("\ufeff").replace("\r\n", "\n")

    def locate(error: IndexfeedError) -> Mistake:
        return mistakes.in_text(error, base.file, text)

    outcome = _submit(request, service.editor, sent, base, lambda _: (text, None), locate)
    if isinstance(outcome, Response):
        return outcome
    return page(request, "text", outcome.status, edition=edition, sent=sent, outcome=outcome, text=text)


@router.post("/settings/aliases")
def upload_alias_table(request: Request, service: Served, sent: Posted, table: UploadFile) -> Response:
    """Shows what the table would do. It is stored when the same file comes again, with the choices that were shown."""
    data = table.file.read()
    content = xxh3_128_hexdigest(data)
    choices = _choices(sent) if sent.get("content") == content else Choices()
    try:
        upload = Upload(service.job, service.editor, table.filename or "", data, choices, proposes=True)
        shown = xxh3_128_hexdigest(ascii([content, upload.position, upload.result]).encode())
        if sent.get("_apply") != shown:
            values = {"content": content, "shown": shown, "code_pages": CODE_PAGES, "examples": EXAMPLES}
            return page(request, "alias_preview", upload=upload, **values)
        stored = upload.store(request.headers.get("host", ""), "force" in sent, "share" in sent)
    except IndexfeedError as error:
        return page(request, "alias_preview", status_of(error), upload=None, error=describe(error))
    done = f"{stored.file} maps {counted(stored.names, 'name')}. Sync everything to apply it."
    return go_to(request, "/settings", done)


def _edition(request: Request, editor: Editor, sent: dict[str, str]) -> str:
    return editor.view().edition if request.method == "GET" else sent.get("_edition", "")


def _choices(sent: dict[str, str]) -> Choices:
    number = sent.get("aliaser", "")
    aliaser = int(number) if number.isdecimal() and len(number) < 9 else None
    columns = sent.get("old_column", ""), sent.get("new_column", "")
    return Choices(*columns, "headings" in sent, sent.get("code_page", ""), aliaser)


def _submit(
    request: Request,
    editor: Editor,
    sent: dict[str, str],
    base: Masked,
    edited: Callable[[str], tuple[str, str | None]],
    locate: Callable[[IndexfeedError], Mistake],
) -> Response | Outcome:
    """Tests or saves a form that was filled in on `base`, or asks what must be settled first.

    For an action, `edited` returns the new text of `base`, and the section to test.
    """
    if request.method == "GET":
        return Outcome()
    action, *confirmed = sent.get("_do", "").split() or ["save"]
    outcome = Outcome(action=action)
    try:
        text, section = edited(action)
        base.file.parse(text)
        current = editor.view()
        new_secrets = base.replaced_in(editor.shown(current.edition))
        merge = merged(base.text, text, current.text, sent, new_secrets, current.edition)
        text, outcome.conflicts, outcome.nearby = merge
        is_settled = all(one.key in sent for one in outcome.conflicts)
        if is_settled and action != "test":
            removed = [f"{section}.{key.removeprefix('remove:')}" for key in sent if key.startswith("remove:")]
            outcome.consequences = editor.review(text, removed)
        if not is_settled or not set(outcome.keys) <= set(confirmed):
            outcome.status = 409
            return outcome
        if action == "test":
            outcome.check = editor.check(text, section)
            return outcome
        saved = editor.save(text, current.edition, request.headers.get("host", ""), drop_secrets=True, explains=False)
    except IndexfeedError as error:
        outcome.status, outcome.mistake = status_of(error), locate(error)
        return outcome
    done = "Saved. It applies to every run from now on."
    if current.text != base.text or new_secrets:
        done += " The changes that were made elsewhere meanwhile are merged with yours."
    return go_to(request, "/settings", done, saved.notices)
