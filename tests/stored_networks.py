"""Makes an archive, if it is missing, of a run that ranks by a tiny random network in a folder."""

import shutil
import tempfile
from pathlib import Path

from stored_runs import FORMATS, pack
from support import write_scenes

import mi_dask
from mi_dask.store.manifest import FORMAT


def scores_of(folder):
    queries = write_scenes(folder / "queries", range(50, 54))
    order = mi_dask.order(mi_dask.OrderSettings(run=folder / "rank", images=queries))
    return {name: score for _, name, score in order.rows}


def make(folder):
    """The editions pool this architecture differently."""
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 4}
    config = transformers.CLIPVisionConfig(**sizes, num_hidden_layers=1, num_attention_heads=2)
    network, pairs = folder / "network", folder / "pairs.csv"
    transformers.CLIPVisionModel(config).save_pretrained(network)
    transformers.CLIPImageProcessor(size=16, crop_size=16).save_pretrained(network)
    shutil.copytree(network, folder / "kept/network")

    lines = [f"early,{n}.png,{n + 1}.png,more\n" for n in range(11)]
    pairs.write_text("attribute,left,right,relation\n" + "".join(lines))
    options = {"images": write_scenes(folder / "images", range(12)), "train": pairs}
    mi_dask.rank(mi_dask.RankSettings(**options, features=network, workers=1, out=folder / "rank"))
    pack(folder, ["rank"], scores_of, "network")


if __name__ == "__main__" and not (FORMATS / f"network-{FORMAT}.tar.xz").exists():
    with tempfile.TemporaryDirectory() as temporary:
        make(Path(temporary).resolve())
