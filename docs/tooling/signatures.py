"""A griffe extension that shows a transform's fields as its constructor's arguments."""

import griffe

from roboreel import transforms
from roboreel.transforms._base import Configured


class TransformSignatures(griffe.Extension):
    def on_package(self, *, pkg, **_):
        for name in transforms.__all__:
            model = getattr(transforms, name)
            if isinstance(model, type) and issubclass(model, Configured):
                arguments = [
                    griffe.Parameter(key, default=None if f.is_required() else repr(f.default))
                    for key, f in model.model_fields.items()
                ]
                parameters = griffe.Parameters(griffe.Parameter("self"), *arguments)
                documented = pkg["transforms"][name].final_target
                documented.set_member(
                    "__init__", griffe.Function("__init__", parameters=parameters)
                )
