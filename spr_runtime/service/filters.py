"""The query parameters of the routes that read the journal."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from starlette.datastructures import QueryParams

from spr_runtime.journal.entry import METADATA_PREFIX
from spr_runtime.journal.query import MAX_SEQUENCE, JournalQuery, parse_time
from spr_runtime.service.errors import RequestError, translate_validation_errors

MAX_PAGE_SIZE = 1000
MAX_METADATA_CONDITIONS = 32
Time = Annotated[datetime, BeforeValidator(parse_time)]


class ReportFilter(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    recipe: str | None = None
    since: Time | None = Field(None, description="ISO 8601, inclusive. Without a time zone, the service's local time.")
    before: Time | None = Field(None, description="As since, but exclusive.")
    metadata: dict[str, str] = Field(
        {}, max_length=MAX_METADATA_CONDITIONS, description="Written as metadata.NAME=VALUE, such as metadata.gun=G1."
    )

    @classmethod
    def parse_parameters(cls, parameters: QueryParams) -> Self:
        for name in parameters:
            if len(parameters.getlist(name)) > 1:
                raise RequestError("this parameter is given more than once", "repeated_parameter", field=name)
        if "metadata" in parameters:
            raise RequestError("write it as metadata.NAME=VALUE", "invalid_field", field="metadata")
        fields: dict[str, Any] = {"metadata": {}}
        for name, value in parameters.items():
            target = fields["metadata"] if name.startswith(METADATA_PREFIX) else fields
            target[name.removeprefix(METADATA_PREFIX)] = value
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            details = [{**detail, "loc": ("query", *detail["loc"])} for detail in error.errors()]
            raise translate_validation_errors(details, cls) from error

    @classmethod
    def describe_parameters(cls) -> dict[str, Any]:
        """Return the parameters for an OpenAPI operation."""
        schemas = cls.model_json_schema()["properties"]
        return {"parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in schemas.items()]}

    def to_query(self) -> JournalQuery:
        return JournalQuery(recipe=self.recipe, since=self.since, before=self.before, metadata=self.metadata)


class ListFilter(ReportFilter):
    verdict: Literal["OK", "NOT_OK", "NOT_DECIDABLE"] | None = None
    order: Literal["oldest", "newest"] = Field("oldest", description="Which judgements come first.")
    limit: int = Field(100, ge=1, le=MAX_PAGE_SIZE)
    cursor: int | None = Field(None, ge=0, lt=MAX_SEQUENCE, description="The next_cursor of the previous page.")

    def to_query(self) -> JournalQuery:
        newest_first = self.order == "newest"
        return replace(super().to_query(), verdict=self.verdict, after_sequence=self.cursor, newest_first=newest_first)
