"""LibriSpeech."""

import os
import shutil
from pathlib import Path

from ngraph.frontends.neon.data.download import fetched
from ngraph.frontends.neon.data.unpacking import archived_files, reading
from ngraph.util.atomic import replacing


class Librispeech:
    """Read English speech (Panayotov et al., 2015), for the external aeon loader."""

    url = "https://www.openslr.org/resources/12"

    def __init__(
        self,
        manifest_file: str | os.PathLike[str] | None = None,
        path: str | os.PathLike[str] = ".",
        version: str = "dev-clean",
    ) -> None:
        self.path, self.version = path, version
        default = os.path.join(path, f"{version}-manifest.tsv")
        self.manifest_file = os.path.expanduser(manifest_file or default)

    def load_data(self) -> str:
        """The path of a manifest of audio and transcript files. If absent, it is made."""
        if not os.path.exists(self.manifest_file):
            archive = fetched(self.path, f"{self.version}.tar.gz", self.url)
            with reading(archive):
                rows = _utterances(_extracted(archive))
            Path(self.manifest_file).parent.mkdir(parents=True, exist_ok=True)
            # Written last, so that an extraction that was cut short is done again.
            with replacing(self.manifest_file) as file:
                file.write(
                    os.fsencode("".join(f"{a}\t{b}\n" for a, b in [("@FILE", "FILE"), *rows]))
                )
        return self.manifest_file


def _extracted(archive: str) -> list[Path]:
    root, paths = Path(archive).absolute().parent, []
    for name, content in archived_files(archive):
        # Nothing else in the user's folder may be overwritten.
        inside = name.parts[1:] if name.parts[:1] == ("LibriSpeech",) else name.parts
        path = root.joinpath("LibriSpeech", *inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        paths.append(path)
    return paths


def _utterances(paths: list[Path]) -> list[tuple[Path, Path]]:
    """Write each line of the chapters' transcripts to a file beside its recording."""
    rows, extracted = [], set(paths)
    for chapter in sorted(x for x in paths if x.name.endswith(".trans.txt")):
        for line in filter(str.strip, chapter.read_text(encoding="utf-8").splitlines()):
            name, _, words = line.strip().partition(" ")
            audio = chapter.parent / f"{name}.flac"
            if audio not in extracted:
                raise ValueError(f"{chapter.name} lists {name}, which has no recording")
            audio.with_suffix(".txt").write_text(words, encoding="utf-8")
            rows.append((audio, audio.with_suffix(".txt")))
    if not rows:
        raise ValueError("it holds no transcripts")
    return rows
