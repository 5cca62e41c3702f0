"""`ngraph explain`."""

from argparse import Namespace
from collections.abc import Sequence

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.cli.output import show_notes
from ngraph.cli.problem import load_problem
from ngraph.cli.recipe import Recipe
from ngraph.cli.train import fill_in_defaults, new_training
from ngraph.transformers.plugins import transformer_class
from ngraph.transformers.registry import default_name


def explain(options: Namespace, recipes: Sequence[Recipe]) -> None:
    recipe, notes = next(x for x in recipes if x.name == options.recipe), list[str]()
    if options.html:
        options.outputs.claim(options.html, options.data)
    name = options.backend or default_name()
    try:
        transformer, can_run = ngt.allocate_transformer(name), True
    except ng.UnsupportedTransformerException as error:
        if (offline := transformer_class(name).without_device()) is None:
            raise
        transformer, can_run = offline, False
        notes.append(f"the step is not run, as {str(error).splitlines()[0]}")
    fill_in_defaults(recipe, options)
    training = new_training(recipe, options, load_problem(recipe, options, notes))
    step, batch = training.first_step()
    explanation = transformer.explain(step)
    show_notes(notes)
    if not options.html:
        print(explanation)
        return
    computation = transformer.add_computation(step) if can_run else None
    has_profile = computation is not None and hasattr(computation.executable, "profile")
    profile = computation.profile(*batch) if computation and has_profile else None
    explanation._write_page(options.html, f"{recipe.name} on {name}", step, profile)
