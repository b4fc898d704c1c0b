# Both name the Debian suite, because the binary needs the glibc that it was built against.
ARG RUST_IMAGE=rust:1.95-slim-trixie
ARG NODE_IMAGE=node:24-trixie-slim

# Cargo refuses a manifest whose benches, examples or tests are absent, and the image needs none.
FROM ${RUST_IMAGE} AS manifest
COPY Cargo.toml /full.toml
RUN awk '/^\[/ { skip = /^\[\[(bench|example|test)\]\]/ } !skip && NF' /full.toml > /Cargo.toml

FROM ${RUST_IMAGE} AS evie
WORKDIR /build
COPY --from=manifest /Cargo.toml ./
COPY Cargo.lock ./
# The dependencies get a layer of their own, which outlives changes to src/.
RUN mkdir src && echo 'fn main() {}' > src/main.rs && cargo build --locked --release && rm -r src
COPY askama.toml build.rs README.md ./
# The manual is built in.
COPY docs docs
COPY src src
# COPY keeps times, so Cargo could take the empty program for the newer one.
RUN touch src/main.rs && cargo build --locked --release

FROM ${NODE_IMAGE} AS pi
WORKDIR /pi
COPY pi/package.json pi/package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
WORKDIR /web
COPY web/package.json web/package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund

# Other agents than pi, if any are named.
FROM ${NODE_IMAGE} AS agents
COPY agents /pinned
ARG AGENTS=""
RUN mkdir /agents && for agent in $AGENTS; do \
        [ -d "/pinned/$agent" ] || { echo "EVIE_AGENTS names $agent. Choose from:" $(ls /pinned); exit 1; }; \
        cp -r "/pinned/$agent" /agents/ && npm ci --prefix "/agents/$agent" --ignore-scripts --no-audit --no-fund || exit; \
    done \
    && if [ -d /agents/opencode ]; then npm rebuild --prefix /agents/opencode opencode-ai; fi \
    && chmod -R a+rX /agents

FROM ${NODE_IMAGE} AS default
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        bash ca-certificates curl fd-find git jq libheif-examples libheif-plugin-libde265 libnss-wrapper \
        openssh-client poppler-utils python3 ripgrep tini tzdata util-linux \
    && rm -rf /var/lib/apt/lists/*
# Under /usr, which the agent's sandbox can read.
COPY --from=pi /pi /usr/local/lib/pi
COPY --from=pi /web/node_modules /usr/local/lib/web/node_modules
COPY --from=agents /agents /usr/local/lib/agents
COPY --from=evie /build/target/release/evie /usr/local/bin/evie
COPY docker /usr/local/lib/evie
# The uid is only known at run time, so USER cannot name it. Instead every program on PATH is
# reached through as-user, and `docker compose exec` runs as the same user as the daemon.
RUN chmod -R a+rX /usr/local/lib/evie /usr/local/lib/pi/*.json \
    && ln -s /usr/bin/fdfind /usr/local/bin/fd \
    && ln -s ../lib/evie/ssh /usr/local/bin/ssh \
    && ln -s ../lib/evie/ssh /usr/local/bin/ssh-keygen \
    && ln -s /usr/local/lib/pi/node_modules/.bin/pi /usr/local/bin/pi \
    && for program in /usr/local/lib/agents/*/node_modules/.bin/*; do \
        case ${program##*/} in *-acp|gemini|kimi|opencode) ln -s "$program" /usr/local/bin/ ;; esac; \
    done \
    && mkdir /notes /scripts /config /state /members /usr/local/lib/evie/bin \
    && for program in /usr/bin/* /usr/local/bin/*; do \
        ln -sf ../as-user "/usr/local/lib/evie/bin/${program##*/}"; \
    done
ENV PATH=/usr/local/lib/evie/bin:/usr/local/bin:/usr/bin:/bin \
    LANG=C.UTF-8 \
    EVIE_IN_IMAGE=1 \
    EVIE_CONFIG=/config/config.toml \
    EVIE_NOTES_DIR=/notes \
    EVIE_STATE_DIR=/state \
    EVIE_MEMBERS_DIR=/members \
    EVIE_WEB_MODULES=/usr/local/lib/web/node_modules \
    PI_SKIP_VERSION_CHECK=1 \
    PI_TELEMETRY=0
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["evie", "status"]
ENTRYPOINT ["/usr/local/lib/evie/entrypoint"]
CMD ["evie", "run"]

# For internet.browser.
FROM default AS browser
COPY browser/package.json browser/package-lock.json /usr/local/lib/browser/
# The build is root's, so it goes around as-user.
RUN export PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    && apt-get update \
    && apt-get install --yes --no-install-recommends chromium \
    && npm ci --prefix /usr/local/lib/browser --ignore-scripts --no-audit --no-fund \
    && ln -s /usr/local/lib/browser/node_modules/.bin/playwright-mcp /usr/local/bin/ \
    && rm -rf /var/lib/apt/lists/* /root/.npm

# The last stage is what a build without a target gives.
FROM default
