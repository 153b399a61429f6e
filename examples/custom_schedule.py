"""A schedule of your own, for a run counted in steps."""

from nose_core import Augment, Stage

schedule = [
    Stage(name="wild", share=50, categories=["baseline", "mix", "transform"], ops_per_image=3),
    Stage(name="gentle", share=30, categories=["baseline", "transform"], ops_per_image=1),
    Stage(name="plain", share=20, categories=["baseline"], exclude_ops=["mean_cutout"]),
]
augment = Augment("classification", steps=10_000, num_classes=10, schedule=schedule)

print(augment.timeline)
for step in (0, 5_000, 8_000):
    print(f"step {step}:", augment.draw(1, step=step)[0])
