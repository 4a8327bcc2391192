"""Why a document is or is not in the index, and why a user can or cannot see it."""

from datetime import UTC, datetime
from typing import Literal, NamedTuple

import msgspec

from indexfeed.job.components import Components
from indexfeed.job.identity.notices import reader_notices
from indexfeed.ledger.items.item import UNKNOWN, Item
from indexfeed.ledger.items.source_ledger import SourceLedger
from indexfeed.model.access.acl import Acl
from indexfeed.model.access.reader import Reader
from indexfeed.model.contracts.outcomes import containers_of, id_fault
from indexfeed.model.counting import counted
from indexfeed.model.errors import IndexfeedError, describe
from indexfeed.query.access_path import AccessExplainer
from indexfeed.query.ask_source import Sighting, look_for
from indexfeed.query.ask_target import Mismatch, compare_with_target
from indexfeed.query.locate import Candidates, Located, locate, other_sources_with

State = Literal["indexed", "pending", "skipped", "failed", "held", "deleted", "forgotten", "unknown"]
Finding = Literal["lost", "altered", "extra", "unreachable", "unconfirmed", "new", "absent"]


class Explanation(msgspec.Struct, omit_defaults=True):
    state: State
    reason: str
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] | None = None
    names: dict[str, str] | None = None
    """The names of the accounts that the ACL lists by id."""
    visible: bool | None = None
    """False too if it is not known."""
    access: str | None = None
    """Why the reader can or cannot see it."""
    chain: list[str] | None = None
    """The same as `access`, step by step: aliases, groups, and the entry that decides."""
    id: str | None = None
    """The id that is explained, if the question spelt it otherwise."""
    finding: Finding | None = None
    """What the target or the source has shown, beyond what the ledger knows."""
    candidates: list[str] | None = None
    """For an id that no run has listed: the nearest ids that end in the same name."""
    other_sources: list[str] | None = None
    """For such an id: the other sources that know it."""
    notes: list[str] | None = None
    """Why the users' groups may not be as expected."""

    @property
    def is_in_doubt(self) -> bool:
        """Whether it is unknown what the index holds, and so who can see the document."""
        return self.finding in ("altered", "extra", "unreachable", "unconfirmed")

    def verdict(self) -> str:
        """The words that follow the reader's name."""
        if self.is_in_doubt:
            return "may or may not see it"
        return "can see it" if self.visible else "cannot see it"


class Recorded(NamedTuple):
    explanation: Explanation
    item: Item | None = None
    acl: Acl | None = None
    """The one that the ledger knows the index to have got."""


def explain(components: Components, source: str, id: str, reader: Reader | None = None) -> Explanation:
    """`id` may also be a path, an address or a file's name. The target is asked, and where that helps the source."""
    ledger = _ledger_of(components, source)
    located = locate(components, source, ledger, id)
    explanation, item, acl = _compared(components, source, ledger, located)
    if located.sighting and (others := other_sources_with(components, source, id)):
        explanation.other_sources = others
        explanation.reason += f"; look in the source {' or '.join(others)}, which knows it"
    if item and explanation.finding != "unreachable":
        _add_crawl(components, source, item.id, explanation)
    if item and (item.held or item.state == "deleted"):
        explanation.reason += _since_it_went(look_for(components, source, item.parent or item.id), item)
    if ledger and item and acl:
        chain = AccessExplainer(components.ledger.memberships, acl)
        explanation.names = chain.names or None
        if reader:
            before = ledger.acls.get([item.acl]).get(item.acl or "")
            explanation.visible = reader.may_read(acl)
            explanation.access = chain.verdict(reader) if acl.allow else _why_nobody(item, explanation)
            explanation.chain = chain.steps(reader, before, components.resolver(source))
            if explanation.visible and reader.user is None and not acl.permits(reader.principals, ()):
                explanation.visible, explanation.chain = False, None
                explanation.access = "ordered entries or the folders above it decide, and those admit only a named user"
            elif explanation.visible and not Reader().may_read(acl):
                _add_account(components, reader, explanation)
    if reader:
        _allow_for_the_index(explanation)
    if located.id != id:
        explanation.id = located.id
    explanation.notes = reader_notices(components, reader, acl) or None
    return explanation


def look_up(components: Components, source: str, id: str) -> Recorded:
    """What the ledger says of a document. The target is not asked whether that is still so."""
    ledger = _ledger_of(components, source)
    return _recorded(components, source, ledger, locate(components, source, ledger, id))


def state_and_reason(item: Item, is_confirmed: bool = True) -> tuple[State, str]:
    """The item's state as users see it, and the reason. Unless it `is_confirmed`, that says only what was sent."""
    state: State = item.state
    moment = when(item.changed)
    if item.held and item.content:
        state = "held"
        reason = f"missing from the source since {when(item.held)}; its delete waits for approval (`--approve-deletes`)"
    elif item.state == "deleted" and item.content:
        state, reason = "failed", f"it should have been deleted, and may still be in the index: {item.reason}"
    elif item.state == "failed":
        reason = f"{item.reason}"
        if item.content not in (None, UNKNOWN):
            reason += "; an earlier version is in the index" if is_confirmed else "; an earlier version was sent"
    elif item.state == "pending":
        reason = f"{item.reason or 'a run ended before it was confirmed'}; the next run sends or deletes it again"
    else:
        verb = "it was sent" if item.state == "indexed" and not is_confirmed else item.state
        reason = f"{verb} at {moment}" + (f": {item.reason}" if item.reason else "")
    if item.repeats:
        reason = (
            f"the source lists this id {item.repeats} times, so one copy is used, "
            f"and only those who may read all copies can see it; {reason}"
        )
    if item.hidden and item.hidden != item.reason:
        reason += f"; hidden, because {item.hidden}"
    return state, reason


def when(seconds: int) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _add_crawl(components: Components, source: str, id: str, explanation: Explanation) -> None:
    try:
        since = components.crawled and components.crawled.pending_since(source, id)
    except IndexfeedError as error:
        explanation.reason += f"; whether that has been crawled is not known: {describe(error)}"
        return
    if since:
        waiting = f"submitted at {when(since)}, and no later crawl is known to have finished"
        if explanation.state in ("indexed", "deleted"):
            what = "its delete was " if explanation.state == "deleted" else ""
            explanation.state, explanation.reason = "pending", f"{what}{waiting} ({explanation.reason})"
        else:
            explanation.reason += f"; its last change was {waiting}"


def _add_account(components: Components, reader: Reader, explanation: Explanation) -> None:
    """A target with its own accounts shows a document only to readers who have such an account."""
    try:
        if reader.user and (translator := components.translator()):
            translator.translate([Acl([reader.user])])
            if why := translator.unmapped.get(reader.user):
                explanation.visible, explanation.access = False, f"{explanation.access}; but {why}"
    except IndexfeedError as error:
        explanation.access = (
            f"{explanation.access}; whether the target has their account is not known: {describe(error)}"
        )


def _why_nobody(item: Item, explanation: Explanation) -> str:
    if item.hidden or "; hidden, because" in explanation.reason:
        return "it is hidden"
    aliased = item.acl != item.sent_acl
    return "it allows nobody" + (", once aliasers have dropped the users that they do not know" if aliased else "")


def _ledger_of(components: Components, source: str) -> SourceLedger | None:
    source_ledgers = components.ledger.sources()
    components.file.require_sources([source], {*source_ledgers, *components.file.sources})
    return source_ledgers.get(source)


def _recorded(
    components: Components, source: str, ledger: SourceLedger | None, located: Located, is_confirmed: bool = True
) -> Recorded:
    id = located.id
    if located.sighting:
        return Recorded(_unlisted(ledger, id, located.sighting, located.candidates))
    item = ledger.get([id]).get(id) if ledger else None
    if components.forgotten(source).holds_member(id, (item.parent or id) if item else ""):
        return Recorded(Explanation("forgotten", "it was erased on request, and runs leave it out"))
    if ledger is None or item is None:  # a run has pruned it just now
        return Recorded(Explanation("unknown", _never_seen(ledger)))
    if ledger.any_in_flight([id]):
        reason = f"sent at {when(item.changed)}, and not confirmed by the target yet"
        return Recorded(Explanation("pending", reason, finding="unconfirmed"), item)
    explanation = Explanation(*state_and_reason(item, is_confirmed))
    if acl := ledger.acls.get([item.sent_acl]).get(item.sent_acl or ""):
        explanation.allow, explanation.deny = acl.allow, acl.deny
    if UNKNOWN in (item.content, item.sent_acl):
        explanation.finding = "unconfirmed"
    if item.content and item.acl and (acl_error := ledger.acl_errors.get(item.acl)):
        explanation.reason += f"; {acl_error}"
    return Recorded(explanation, item, acl)


def _compared(components: Components, source: str, ledger: SourceLedger | None, located: Located) -> Recorded:
    """What the ledger says, corrected by what the target holds."""
    recorded = _recorded(components, source, ledger, located)
    if recorded.explanation.finding == "unconfirmed" or id_fault(located.id):
        return recorded
    mismatch = compare_with_target(components, source, located.id, recorded.item)
    if mismatch is None:
        return recorded
    again = _recorded(components, source, ledger, located, is_confirmed=False)
    if again.item != recorded.item and mismatch.kind != "unreachable":
        mismatch = None
    _add_mismatch(again.explanation, mismatch)
    return again


def _add_mismatch(explanation: Explanation, mismatch: Mismatch | None) -> None:
    """None stands for a document that a run has changed while the target was asked."""
    explanation.finding = mismatch.kind if mismatch else "unconfirmed"
    trouble = mismatch.reason if mismatch else "a run is changing it just now"
    if explanation.state != "indexed":
        explanation.reason += f"; {trouble}"
        return
    explanation.state = "unknown" if explanation.finding == "unreachable" else "pending"
    explanation.reason += f"; but {trouble}"


def _allow_for_the_index(explanation: Explanation) -> None:
    """Permissions show a document only if the index holds it as it was sent."""
    if explanation.finding == "lost":
        why = "the index has lost it"
    elif explanation.finding == "unreachable":
        why = "the index cannot be reached"
    elif explanation.is_in_doubt:
        why = "what the index holds for it is not known"
    elif explanation.state == "unknown" and (explanation.candidates or explanation.other_sources):
        why = "no document has exactly this id here; ask again with the one that you mean"
    elif explanation.visible is None:
        why = "it is not in the index"
    else:
        return
    if explanation.access:
        why += f"; by the permissions that were sent: {explanation.access}"
    explanation.visible, explanation.access = False, why


def _since_it_went(sighting: Sighting, item: Item) -> str:
    if sighting.kind == "left_out":
        return f"; it still exists, but {sighting.reason}"
    if sighting.kind == "listed" and not item.parent:
        return "; the source has it again, and the next run reads it"
    return ""


def _unlisted(ledger: SourceLedger | None, id: str, sighting: Sighting, candidates: Candidates) -> Explanation:
    """For an id that the ledger does not have. For a member, the sighting is of its outermost container."""
    outer = [] if id_fault(id) else containers_of(id)
    found = ledger.get(outer) if ledger else {}
    if container := next((found[one] for one in reversed(outer) if one in found), None):
        state, reason = state_and_reason(container, is_confirmed=False)
        known = f"{container.id} has no known member of this name"
        explanation = Explanation("unknown", known if state == "indexed" else f"{known}. It is {state}: {reason}")
    elif sighting.kind == "listed":
        explanation = Explanation("pending", _why_not_listed_yet(ledger), finding="new")
    elif sighting.kind == "left_out":
        explanation = Explanation("skipped", sighting.reason)
    elif sighting.kind == "absent":
        explanation = Explanation("unknown", sighting.reason, finding="absent")
    elif sighting.kind == "unanswered":
        explanation = Explanation("unknown", f"{_never_seen(ledger)}; it cannot be asked now: {sighting.reason}")
    else:
        explanation = Explanation("unknown", _never_seen(ledger))
    if outer and not container:
        explanation.reason = f"it would be inside {sighting.id}: {explanation.reason}"
    if candidates.best:
        explanation.reason += f'; did you mean "{candidates.best}"?'
    elif candidates.ids:
        explanation.reason += f"; {counted(candidates.total, 'known id')} end in the same name"
    explanation.candidates = candidates.ids or None
    return explanation


def _why_not_listed_yet(ledger: SourceLedger | None) -> str:
    if ledger is None or not ledger.state.last_good or ledger.state.problems:
        return f"the source has it; {_never_seen(ledger)}"
    return (
        f"the source has it now, but did not list it in the last run, at {when(ledger.state.last_good)}: it is newer "
        "than that run, or the settings are; the next complete run reads it"
    )


def _never_seen(ledger: SourceLedger | None) -> str:
    if ledger and ledger.state.problems:
        return f"no run has listed this id, but the last one had a problem: {ledger.state.problems[0].reason}"
    if ledger and ledger.state.last_good:
        return "the source has not listed this id, or it was deleted longer ago than remember_deletes"
    return "the source has not been fully synced yet"
