"""Users' plugins: found, checked as they are declared, and wrapped so that every answer is checked too."""

from bayplan.plugins.user.configuration import unused_plugin_warnings
from bayplan.plugins.user.loading import PluginSource, custom_kinds, load_plugins

__all__ = ["PluginSource", "custom_kinds", "load_plugins", "unused_plugin_warnings"]
