"""The command that checks an installation on this machine's device."""

import platform
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING

from ..base.console import print_table, track
from ..base.errors import NoseError
from . import options

if TYPE_CHECKING:
    import torch

_PACKAGES = "nose-augment", "torch", "triton", "numba", "numpy", "opencv-python-headless"
_TIMED, _SECONDS_EACH = {32: 256, 224: 32}, 1  # batch sizes, by the images' side


def check(device: options.Device = "auto") -> None:
    """Show the versions and the back end, compare its pixels with the reference, and time it."""
    from ..backends.dispatch import back_end_on
    from ..base.devices import pick_device
    from ..pipeline.self_check import images_a_second

    place = pick_device(device)
    back_end = back_end_on(place)
    rows = [("python", f"{platform.python_version()} on {platform.platform()}")]
    rows += [(package, _version(package)) for package in _PACKAGES]
    rows += [
        ("device", _described(place)),
        ("back end", back_end.name if back_end else "PyTorch's references"),
    ]
    print_table(rows)

    _compare(place)
    for side, batch_size in _TIMED.items():
        rate = images_a_second(place, side, batch_size, _SECONDS_EACH)
        print(f"Two ops and normalising, on {batch_size} images of {side} px: {rate:,.0f} images a second.")


def _compare(device: "torch.device") -> None:
    from ..pipeline.self_check import comparisons

    tried, faults = dict(comparisons(device)), []
    for name, agrees in track(tried.items(), "comparing"):
        try:
            if not agrees():
                faults.append(f"{name}: gives other pixels")
        except (RuntimeError, TypeError) as error:  # as PyTorch does for what a device lacks
            faults.append(f"{name}: {error}".splitlines()[0])
    if faults:
        raise NoseError(
            "\n  ".join([f"{len(faults)} of {len(tried)} comparisons with the reference failed:", *faults])
            + "\nPlease report this, with the lines above. Do not rely on these ops on this device."
        )
    print(f"\nAll {len(tried)} comparisons agree with the reference: each op, mixed sizes, and mixing.")


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _described(device: "torch.device") -> str:
    import torch

    if device.type == "cuda":
        major, minor = torch.cuda.get_device_capability(device)
        return f"{device}, {torch.cuda.get_device_name(device)}, sm_{major}{minor}, CUDA {torch.version.cuda}"
    if device.type == "cpu":
        return f"cpu, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} thread(s)"
    return str(device)
