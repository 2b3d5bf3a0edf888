"""The dashboard and the reports. Both are one page, made of the modules and styles in web/."""
