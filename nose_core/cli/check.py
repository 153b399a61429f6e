"""`nose check`, which checks an installation on this machine's device."""

import platform
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING

from ..base.console import print_table, track
from ..base.errors import NoseError, first_line
from . import options

if TYPE_CHECKING:
    import torch

_PACKAGES = ("nose-augment", "torch", "triton", "numba", "numpy", "opencv-python-headless")
_BATCH_SIZE_BY_IMAGE_SIDE = {32: 256, 224: 32}  # The batches to time.
_SECONDS_PER_TIMING = 1


def check(device: options.Device = "auto") -> None:
    """Check that augmentation works on your device, and time it.

    It prints the versions and the back end, and compares that back end's pixels with the reference's.
    """
    from ..base.device_choice import pick_device
    from ..pipeline.self_check import measure_images_per_second

    torch_device = pick_device(device)
    _print_environment(torch_device)
    _compare_with_reference(torch_device)
    for side, batch_size in _BATCH_SIZE_BY_IMAGE_SIDE.items():
        rate = measure_images_per_second(torch_device, side, batch_size, _SECONDS_PER_TIMING)
        print(f"Two ops and normalising, on {batch_size} images of {side} px: {rate:,.0f} images a second.")


def _print_environment(device: "torch.device") -> None:
    """Print the versions of Python and the main packages, the device, and its augmentation back end."""
    from ..backends.dispatch import back_end_on

    back_end = back_end_on(device)
    rows = [("python", f"{platform.python_version()} on {platform.platform()}")]
    rows.extend((package, _installed_version(package)) for package in _PACKAGES)
    rows.append(("device", _describe_device(device)))
    rows.append(("back end", back_end.name if back_end else "PyTorch's references"))
    print_table(rows)


def _compare_with_reference(device: "torch.device") -> None:
    """Check that augmenting on the device gives the same pixels as the plain PyTorch code on the CPU.

    Raises:
        NoseError: If any comparison fails. The message lists them all.
    """
    from ..pipeline.self_check import reference_comparisons

    comparisons = reference_comparisons(device)
    failures = []
    for name, matches_reference in track(comparisons.items(), "comparing"):
        try:
            if not matches_reference():
                failures.append(f"{name}: gives other pixels")
        except (RuntimeError, TypeError) as error:  # PyTorch raises these for what a device lacks.
            failures.append(f"{name}: {first_line(error)}")
    if failures:
        lines = [f"{len(failures)} of {len(comparisons)} comparisons with the reference failed:"]
        lines.extend(f"  {failure}" for failure in failures)
        lines.append("Please report this, with the lines above. Do not rely on these ops on this device.")
        raise NoseError("\n".join(lines))
    print(f"\nAll {len(comparisons)} comparisons agree with the reference: each op, mixed sizes, and mixing.")


def _installed_version(package: str) -> str:
    """Return the package's version, or "not installed"."""
    try:
        return version(package)
    except PackageNotFoundError:
        return "not installed"


def _describe_device(device: "torch.device") -> str:
    """Describe the device in one line: a GPU's model and CUDA version, or a CPU's SIMD level and threads."""
    import torch

    if device.type == "cuda":
        major, minor = torch.cuda.get_device_capability(device)
        return f"{device}, {torch.cuda.get_device_name(device)}, sm_{major}{minor}, CUDA {torch.version.cuda}"
    if device.type == "cpu":
        return f"cpu, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} thread(s)"
    return str(device)
