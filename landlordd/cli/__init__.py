"""The programs `landlordctl` and `landlordd`."""
