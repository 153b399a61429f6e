"""The commands `nose eval lfw`, `agedb` and `cfp`, and `nose face`.

Every command loads this module, so heavy imports wait inside the functions.
"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option, Typer

from nose_core.base.console import logger, print_table
from nose_core.base.errors import NoseError
from nose_core.cli.options import Device, Epochs, EvalOut, Json, KeepDuplicates, RecipeName, Seed
from nose_core.cli.training import run

if TYPE_CHECKING:
    from .data.pairs import Pairs
    from .verification import VerificationScores

_DATASET_TITLES = {"lfw": "LFW", "agedb": "AgeDB-30", "cfp": "CFP-FP"}

Far = Annotated[
    float | None,
    Option(metavar="RATE", help="Faces: the false accept rate for tar_at_far. By default 0.001."),
]


def add_commands(nose: Typer, evaluate: Typer) -> None:
    """Add `lfw`, `agedb` and `cfp` to `evaluate`, the Typer app of `nose eval`, and `face` to `nose`."""
    for name, title in _DATASET_TITLES.items():
        help_text = f"Score a face recogniser on {title}."
        evaluate.command(name, help=help_text)(verify)

    face = Typer(no_args_is_help=True, help="Align faces, or train the networks that edit them.")
    face.command()(align)
    face.command()(train_augmenter)
    nose.add_typer(face, name="face")


def verify(
    context: Context,
    *,
    data: Annotated[
        Path,
        Option(
            metavar="PATH", help="A .bin file, the dataset's folder, or a list of `path1 path2 0|1` lines."
        ),
    ],
    model: Annotated[
        Path,
        Option(
            metavar="RUN|FILE.onnx",
            help="A run folder, or an ONNX recogniser that is fed as InsightFace's are.",
        ),
    ],
    roc: Annotated[Path | None, Option(metavar="FILE.png", help="Draw the ROC curve into this file.")] = None,
    far: Far = None,
    out: EvalOut = None,
    keep_copies: KeepDuplicates = False,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a recogniser on the verification dataset that the command is named after."""
    from nose_core.base.files import refuse_overwriting, write_atomically
    from nose_core.data.images import encode_image
    from nose_core.data.left_out import recording_left_out
    from nose_core.reporting.evaluation import write_evaluation

    from .predict import pair_distances, prepare_for_scoring
    from .recogniser import open_embedder
    from .review import PairResults, build_review, draw_roc, explain_missing_tar
    from .verification import DEFAULT_FAR, score_verification

    if far is None:
        far = DEFAULT_FAR
    if not 0 < far < 1:
        raise NoseError(f"--far {far:g}: give a rate between 0 and 1, such as 0.001")
    if roc and roc.suffix.lower() != ".png":
        raise NoseError(f"--roc {roc}: name a .png file")
    if out:
        refuse_overwriting(out)

    pairs = _open_pairs_for_command(data, context.info_name)
    embedder = open_embedder(model, device)
    with recording_left_out() as left_out:
        pairs = prepare_for_scoring(pairs, embedder, model, keep_copies=keep_copies)
    distances = pair_distances(embedder, pairs)
    scores = score_verification(distances, pairs.same, far)

    explanation = explain_missing_tar(pairs.name, pairs, far)
    if explanation:
        logger.info(f"{explanation} Pass a higher --far for one.")
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        _print_scores(pairs.name, scores)

    results = [PairResults(pairs.name, pairs, distances)]
    if roc:
        write_atomically(roc, encode_image(draw_roc(results, far), ".png"))
        logger.info(f"Wrote {roc}.")
    if out or not as_json:
        metrics = {"accuracy": scores["accuracy"]}
        if scores["tar_at_far"] is not None:
            metrics["tar_at_far"] = scores["tar_at_far"]
        review = build_review(results, embedder.settings, far)
        write_evaluation(out, f"{model} on {data}", metrics, review, left_out)


def _open_pairs_for_command(data: Path, command: str | None) -> "Pairs":
    """Open a dataset of face pairs for `nose eval COMMAND`, where the command is lfw, agedb or cfp.

    Refuse the dataset if it is recognised as another of those three.
    """
    from .data.pairs import open_pairs

    pairs = open_pairs(data, wanted=command)
    if pairs.name in _DATASET_TITLES and pairs.name != command:
        title = _DATASET_TITLES[pairs.name]
        raise NoseError(f"{data} is {title}, so score it with `nose eval {pairs.name}`")
    return pairs


def _print_scores(dataset: str, scores: "VerificationScores") -> None:
    """Print a dataset's verification metrics as a table of one row.

    `tar_at_far` is the true accept rate at the false accept rate `far`.
    """
    row = {
        "set": dataset,
        "pairs": scores["pairs"],
        "accuracy": scores["accuracy"],
        "std": scores["std"],
        "tar_at_far": "-" if scores["tar_at_far"] is None else scores["tar_at_far"],
        "far": f"{scores['far']:g}",
        "threshold": scores["threshold"],
    }
    print_table([list(row.keys()), list(row.values())])


def align(
    photos: Annotated[Path, Argument(metavar="PHOTOS", help="A photograph, or a folder or zip of them.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the 112×112 crops.")],
    detector: Annotated[
        str, Option(metavar="PACK|FILE.onnx", help="An insightface pack or detector, or a YuNet file.")
    ] = "buffalo_l",
    threshold: Annotated[
        float, Option(min=0, max=1, metavar="P", help="The lowest confidence that counts as a face.")
    ] = 0.5,
) -> None:
    """Crop and align the face in each photograph.

    The crops keep the photographs' names and folders.
    """
    from .align import align_folder

    align_folder(photos, out, detector, threshold)


def train_augmenter(
    op: Annotated[
        Literal["age", "expression"], Argument(metavar="OP", help="The op to train: age or expression.")
    ],
    *,
    data: Annotated[
        Path | None,
        Option(metavar="PATH", help="Aligned faces: named AGE_*.jpg, or in a folder for each expression."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder. By default, runs/OP.")] = None,
    full: Annotated[
        bool, Option("--full", help="Train StarGAN or GANimation at full width, on a GPU.")
    ] = False,
    recipe_name: RecipeName = None,
    epochs: Epochs = None,
    seed: Seed = None,
    device: Device = "auto",
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
) -> None:
    """Train the op `age` or `expression` on your faces."""
    from nose_core.base.entry_points import find_task
    from nose_core.recipe import load_recipe
    from nose_core.run_folder.folder import RunFolder

    task = find_task("face-augmenter")
    folder = RunFolder(out or Path("runs", op))
    if not recipe_name and resume and folder.started:
        recipe = folder.recipe()
    else:
        recipe_name = recipe_name or f"{op}-augmenter"
        recipe = load_recipe(recipe_name, task=task)
    if getattr(recipe.model, "edits", None) != op:
        raise NoseError(f"{recipe_name or folder.path} is not for the generator of {op}")

    run(
        task.name,
        data,
        recipe_name=recipe_name,
        device=device,
        out=folder.path,
        resume=resume,
        model="published" if full else None,
        epochs=epochs,
        seed=seed,
    )
    logger.info(f"To use it, set `weights` under [augment.options.{op}] in a face recipe to {folder.path}.")
