# The last step of every flavour. BASE already holds the flavour's packages.
ARG BASE
FROM ${BASE}

COPY pip.conf /etc/pip.conf
# Docker Desktop can show /workspace as root's. git drops the variables that allow that when it clones from a folder.
RUN chmod 644 /etc/pip.conf \
    && git config --system safe.directory '*' \
    && ln -s /usr/bin/python3 /usr/local/bin/python \
    && rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
