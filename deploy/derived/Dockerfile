# An image with your own transformers, their dependencies and your plans.
ARG ROWLIFT_IMAGE=rowlift:0.2.0

FROM ${ROWLIFT_IMAGE} AS build
USER 0
COPY transformers /opt/transformers
RUN pip install --quiet --no-cache-dir --disable-pip-version-check --target /opt/built /opt/transformers

FROM ${ROWLIFT_IMAGE}
# For a wheel that is already built, or plain files, this one stage is enough.
COPY --from=build /opt/built /opt/app/custom
# Outside the project, where a volume would hide them or keep an older copy.
COPY plans /opt/app/plans
RUN ln -s /opt/app/plans /opt/app/project/plans
