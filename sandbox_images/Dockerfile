# The last step of every flavour. BASE already holds the flavour's packages.
ARG BASE
FROM ${BASE}

COPY pip.conf /etc/pip.conf
RUN chmod 644 /etc/pip.conf \
    && ln -s /usr/bin/python3 /usr/local/bin/python \
    && rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
