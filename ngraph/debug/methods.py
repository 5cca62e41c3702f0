"""The methods that draw ops and write pages. What draws them is slow to import, so that waits."""

import os
from pathlib import Path
from typing import Any

from ngraph.graph.computation import ComputationOp
from ngraph.graph.op import Op
from ngraph.graph.origins import is_eager
from ngraph.transformers.explanation import Explanation
from ngraph.transformers.profile import Profile
from ngraph.util.atomic import replacing
from ngraph.util.extension import implements


@implements(Op)
class _Picture:
    def _repr_svg_(self: Any) -> str | None:
        if is_eager(self):
            return None  # so that Jupyter shows the value
        from ngraph.debug.picture import picture

        return picture(self)


@implements(Explanation)
class _Page:
    def _write_page(
        self: Any,
        path: str | os.PathLike[str],
        title: str,
        computation: ComputationOp,
        profile: Profile | None,
    ) -> None:
        from ngraph.debug.page import page

        text = page(title, computation, list(self.sections.items()), profile)
        with replacing(Path(path)) as file:
            file.write(text.encode(errors="backslashreplace"))
