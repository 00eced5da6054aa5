"""The bundled zero-shot samples on real S3DIS rooms, over three seeds."""

import pytest


@pytest.mark.slow
def test_names_teach_more_than_random_vectors_do(samples, study, in_process, root):
    real = f"data.root={samples}/s3dis", f"text.table={samples}/embeddings/s3dis_glove_w2v.npz", "seeds=[0, 1, 2]"

    def rows(name, *more):
        _, results = in_process.follow(study(*real, *more, file=root / "experiments" / "semabc" / f"{name}.yaml"))
        print(name, results["variants"])
        return [row["test"] for row in results["variants"]]

    named, random = rows("sample_s3dis", "only=[SemABC, SemABC with random name vectors]")
    assert named["miou_novel"] >= random["miou_novel"] + 2
    named, random, seen_only = rows("sample_s3dis_spunet")
    assert named["miou_novel"] >= max(5, random["miou_novel"] + 2)
    assert named["miou_base"] >= 0.75 * seen_only["miou_base"]
