"""One module for each public function or result. Import them from `normtrace` itself."""
