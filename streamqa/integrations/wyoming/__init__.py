"""Wyoming: a streaming speech-to-text service for Home Assistant."""

from streamqa.utils.extras import translate_import_errors

with translate_import_errors():
    from streamqa.integrations.wyoming.limits import Limits
    from streamqa.integrations.wyoming.service import Service

__all__ = ["Limits", "Service"]
