"""The pipeline that ingests a fleet's files and explains the score of one asset."""

from kfp import dsl

from forewarn.components.explain_asset import explain_asset
from forewarn.pipelines.wiring import load_scoring_data, uncached


@dsl.pipeline(name="forewarn-explaining")
def pipeline(
    data: list[str], asset: str, name: str, store: str, version: int, as_of: str, config: str, run_id: str
) -> None:
    """Explain the score of `asset`. All other parameters have the same meaning as in the scoring pipeline."""
    ingest_output = load_scoring_data(
        data=data,
        name=name,
        store=store,
        config=config,
        run_id=run_id,
        version=version,
        as_of=as_of,
        asset=asset,
    )
    uncached(explain_asset(ingested=ingest_output), "Explain")
