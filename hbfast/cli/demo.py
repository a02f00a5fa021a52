"""`hbfast demo`: HyperBF against plain RBF on the Jacksboro fault's terrain, which Matplotlib ships."""

import sys
from argparse import Namespace

import numpy as np

import hbfast
from hbfast.cli import output
from hbfast.cli.training import print_comparison, save_figure
from hbfast.inspection import pictures
from hbfast.inspection.comparison import CLASSIC

PICTURED_UNITS = 256


def demo(arguments: Namespace) -> None:
    from matplotlib.cbook import get_sample_data

    output.check_output(arguments.output)
    heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"][::-1]  # type: ignore[index, call-overload]
    X, y = np.indices(heights.shape)[::-1].reshape(2, -1).T.astype(float), heights.ravel()
    output.note(f"Fitting the height in metres at {len(y):,} points of real terrain.")
    options = {"random_state": arguments.seed, "n_threads": arguments.threads}
    result = hbfast.compare(X, y, n_units=(64, 256, 1024), metrics=("full",), verbose=sys.stderr.isatty(), **options)
    print_comparison(result, arguments.json)

    figure, (truth, plain, learned, errors) = pictures.pyplot.subplots(1, 4, figsize=(16, 4), layout="constrained")
    colours = {"origin": "lower", "cmap": "terrain", "vmin": y.min(), "vmax": y.max()}
    truth.imshow(heights, **colours)
    truth.set_title("The terrain")
    for ax, name, model in (
        (plain, "Plain RBF", hbfast.RBFRegressor(PICTURED_UNITS, **CLASSIC, **options)),
        (learned, "HyperBF", hbfast.HyperBFRegressor(PICTURED_UNITS, metric="full", **options)),
    ):
        ax.imshow(model.fit(X, y).predict(X).reshape(heights.shape), **colours)
        ax.set_title(f"{name}, {PICTURED_UNITS} units")
    pictures.units(model, max_units=40, ax=learned)
    learned.set_title(f"HyperBF, {learned.get_title()}")
    for ax in (truth, plain, learned):
        ax.set(xlim=truth.get_xlim(), ylim=truth.get_ylim(), xticks=[], yticks=[], xlabel="", ylabel="")
    pictures.error_against_size(result, ax=errors).set(title="Error for size", ylabel="test RMSE (m)")
    save_figure(figure, arguments.output)
