"""The training pipeline with one more step. Run it with `forewarn demo --pipeline` and this file's path."""

from kfp import dsl
from kfp.dsl import Dataset, Input, Output

from forewarn.components import component
from forewarn.pipelines.training import load_data, train_and_deploy


@component
def leave_out_assets(source: Input[Dataset], pattern: str, prepared: Output[Dataset]) -> None:
    """Keep some assets, such as test rigs, out of what the models are fitted on."""
    from forewarn.steps import running

    with running("leave out") as step:
        import pyarrow.compute as pc

        from forewarn import InputError
        from forewarn.manifests import Prepared
        from forewarn.training.fitting import with_changed_samples

        is_kept = ~pc.match_substring_regex(pc.field("asset"), pattern)
        run = with_changed_samples(Prepared.load(source.path), lambda sample: sample.filter(is_kept))
        if not run.samples["train"].rows:
            raise InputError(f"The pattern {pattern!r} matches every asset. Narrow it.")
        step.outcome = f"{run.samples['train'].rows:,} training rows stay"
        run.save(prepared.path, step)


@dsl.pipeline(name="forewarn-custom-training")
def pipeline(data: list[str], name: str, store: str, models: list[str], config: str, run_id: str) -> None:
    loaded = load_data(data=data, name=name, store=store, models=models, config=config, run_id=run_id)
    train_and_deploy(leave_out_assets(source=loaded.outputs["prepared"], pattern="7$"), models)
