"""The settings of the `local` target."""

from msgspec.structs import replace
from pydantic import Field, field_validator

from indexfeed.model.content.document import Document
from indexfeed.model.settings.base import JobPath, Settings
from indexfeed.targets.searching.words import Language


class FieldSettings(Settings):
    searchable: bool = True
    """Queries can match it."""
    sortable: bool = True
    """Results can be sorted and faceted by it."""
    returnable: bool | None = None
    """Hits, snippets and facets may show it. By default all fields are shown, but `content` only in the snippet."""


class LocalSettings(Settings):
    path: JobPath | None = None
    """The index's folder. By default, `index` in the job's state folder."""
    language: Language = "english"
    """The language of the documents that show none of their own. With `none`, no document is stemmed."""
    fields: dict[str, FieldSettings] = Field(default={})
    """Exceptions, by field name: `fields = { salary = { returnable = false } }`."""

    @field_validator("fields")
    @classmethod
    def _any_letter_case(cls, fields: dict[str, FieldSettings]) -> dict[str, FieldSettings]:
        return {name.lower(): settings for name, settings in fields.items()}

    def visible(self, document: Document) -> Document:
        """The document with only what is both searched and shown."""
        hidden = self.hidden
        if not hidden:
            return document
        fields = {name: value for name, value in document.fields.items() if name.lower() not in hidden}
        document = replace(document, fields=fields, title=None if "title" in hidden else document.title)
        return replace(document, content=None, outline=(), passages=()) if "content" in hidden else document

    @property
    def hidden(self) -> list[str]:
        return sorted(name for name, one in self.fields.items() if one.returnable is False or not one.searchable)

    def field(self, name: str) -> FieldSettings:
        return self.fields.get(name.lower(), _DEFAULT)


_DEFAULT = FieldSettings()
