"""Write a schedule of your own, for a run that is counted in steps."""

from nose_core import Augment, Stage

# The stages run in order, each for its share of the run. A stage always applies its baseline ops, such as
# the crop and the flip, and draws `ops_per_image` more from its other categories.
SCHEDULE = [
    Stage(name="wild", share=50, categories=["baseline", "mix", "transform"], ops_per_image=3),
    Stage(name="gentle", share=30, categories=["baseline", "transform"], ops_per_image=1),
    Stage(name="plain", share=20, categories=["baseline"], exclude_ops=["mean_cutout"]),
]


def main() -> None:
    augment = Augment("classification", steps=10_000, num_classes=10, schedule=SCHEDULE)
    print(augment.timeline)

    # Show the ops that one image would get at the first step of each stage.
    for step in (0, 5_000, 8_000):
        plans = augment.draw(1, step=step)
        print(f"step {step}:", plans[0])


if __name__ == "__main__":
    main()
