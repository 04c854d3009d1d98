"""Users' plugins: found, checked as they are declared, and wrapped so that every answer is checked too."""

from bayplan.plugins.user.configuration import check_arguments, unused_plugin_warnings
from bayplan.plugins.user.loading import PluginSource, custom_kinds, load_plugins

__all__ = ["PluginSource", "check_arguments", "custom_kinds", "load_plugins", "unused_plugin_warnings"]
