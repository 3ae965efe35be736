//! Encodes the draw calls of a frame's render passes.

use super::batches::{Batches, Visibility};
use super::descriptors::PassTargets;
use super::layers::{DepthLayers, SeeThroughDraw, SeeThroughDraws};
use super::pipelines::{MeshPipeline, MeshStage, PipelineKey, Pipelines};
use super::shadows::ShadowMaps;
use super::upload::{GpuMesh, GpuMeshCache};
use crate::draw_list::DrawStyle;
use std::ops::Range;
use wgpu::{BindGroup, CommandEncoder, Face, RenderPass, TextureView};

pub(super) struct PassEncoder<'a> {
    pub(super) pipelines: &'a Pipelines,
    pub(super) gpu_meshes: &'a GpuMeshCache,
    pub(super) shadows: &'a ShadowMaps,
    pub(super) instances: &'a wgpu::Buffer,
    pub(super) batches: &'a Batches<'a>,
    pub(super) see_through: SeeThroughDraws<'a>,
    pub(super) is_multiview: bool,
}

impl PassEncoder<'_> {
    pub(super) fn begin<'a>(
        &self,
        commands: &'a mut CommandEncoder,
        targets: &PassTargets,
        frame: &BindGroup,
    ) -> RenderPass<'a> {
        let mut pass = targets.begin(commands);
        pass.set_bind_group(0, frame, &[]);
        pass.set_vertex_buffer(1, self.instances.slice(..));
        pass
    }

    fn begin_depth_pass<'a>(
        &self,
        commands: &'a mut CommandEncoder,
        map: &TextureView,
        frame: &BindGroup,
    ) -> RenderPass<'a> {
        self.begin(commands, &PassTargets { depth: Some(map), ..Default::default() }, frame)
    }

    fn draw(
        &self,
        pass: &mut RenderPass,
        mesh: &GpuMesh,
        stage: MeshStage,
        cull: Option<Face>,
        instances: Range<u32>,
    ) {
        if !instances.is_empty() {
            let has_maps = mesh.has_maps && !stage.is_shadow();
            let key =
                PipelineKey::Mesh(MeshPipeline { stage, topology: mesh.topology, cull, has_maps });
            pass.set_pipeline(&self.pipelines.get(key, self.is_multiview));
            mesh.draw(pass, instances);
        }
    }

    pub(super) fn ground_pass(&self, commands: &mut CommandEncoder, frame: &BindGroup) {
        let mut pass = self.begin_depth_pass(commands, &self.shadows.ground_depth, frame);
        self.draw_shadow_casters(&mut pass, Visibility::AboveGround);
        drop(pass);
        self.shadows.render_ground_occlusion(commands);
    }

    pub(super) fn shadow_pass(&self, commands: &mut CommandEncoder, frame: &BindGroup) {
        let mut pass = self.begin_depth_pass(commands, &self.shadows.shadow_map, frame);
        self.draw_shadow_casters(&mut pass, Visibility::InShadowFrustum);
    }

    fn draw_shadow_casters(&self, pass: &mut RenderPass, visibility: Visibility) {
        for batch in
            self.batches.opaque.iter().filter(|batch| batch.style == DrawStyle::ShadowCaster)
        {
            let stage = if batch.is_cut { MeshStage::ClippedShadow } else { MeshStage::Shadow };
            for mesh in self
                .gpu_meshes
                .of(batch.render_model)
                .filter(|mesh| mesh.has_faces() && !mesh.has_gaps)
            {
                // The light enters a room through its single-sided walls. The ground is darkened by either side.
                let cull =
                    mesh.cull(batch.is_cut).filter(|_| visibility != Visibility::AboveGround);
                self.draw(pass, mesh, stage, cull, batch.instances(visibility));
            }
        }
    }

    /// Finds the depths of the see-through layers. `eyes` has each eye's frame uniforms.
    pub(super) fn peel(
        &self,
        commands: &mut CommandEncoder,
        layers: &DepthLayers,
        eyes: &[&BindGroup],
    ) {
        for layer in &layers.all {
            let mut pass = self.begin_depth_pass(commands, &layer.depths, eyes[0]);
            pass.set_bind_group(3, &layer.peeling, &[]);
            for (nth, frame) in eyes.iter().enumerate() {
                select_eye(&mut pass, layers, nth, frame);
                self.draw_each(&mut pass, &self.see_through.unsorted, MeshStage::Peel);
            }
        }
    }

    /// Finds the depths at which a scan's rays end. WebGL2 cannot read the eye's own, multisampled depths.
    pub(super) fn find_opaque_depths(
        &self,
        commands: &mut CommandEncoder,
        depths: &TextureView,
        layers: &DepthLayers,
        eyes: &[&BindGroup],
    ) {
        let mut pass = self.begin_depth_pass(commands, depths, eyes[0]);
        pass.set_bind_group(3, &layers.all[0].peeling, &[]);
        for (nth, frame) in eyes.iter().enumerate() {
            select_eye(&mut pass, layers, nth, frame);
            for batch in &self.batches.opaque {
                for mesh in
                    self.gpu_meshes.of(batch.render_model).filter(|mesh| !mesh.is_see_through)
                {
                    self.draw(
                        &mut pass,
                        mesh,
                        MeshStage::Peel,
                        mesh.cull(batch.is_cut),
                        batch.instances(Visibility::InView),
                    );
                }
            }
        }
    }

    pub(super) fn draw_scans(&self, pass: &mut RenderPass, scans: &[BindGroup]) {
        for scan in scans {
            pass.set_pipeline(&self.pipelines.get(PipelineKey::Scan, self.is_multiview));
            pass.set_bind_group(1, scan, &[]);
            pass.draw(0..3, 0..1);
        }
    }

    fn draw_each(&self, pass: &mut RenderPass, draws: &[SeeThroughDraw], stage: MeshStage) {
        for &SeeThroughDraw { mesh, instance, cull } in draws {
            self.draw(pass, mesh, stage, cull, instance..instance + 1);
        }
    }

    pub(super) fn draw_opaque(&self, pass: &mut RenderPass) {
        pass.set_bind_group(2, &self.shadows.shadow.group, &[]);
        for batch in &self.batches.opaque {
            for mesh in self.gpu_meshes.of(batch.render_model) {
                let stage = if batch.is_cut || mesh.has_gaps {
                    MeshStage::Clipped
                } else {
                    MeshStage::Opaque
                };
                self.draw(
                    pass,
                    mesh,
                    stage,
                    mesh.cull(batch.is_cut),
                    batch.instances(Visibility::InView),
                );
            }
        }
    }

    pub(super) fn draw_background(
        &self,
        pass: &mut RenderPass,
        has_backdrop: bool,
        has_ground: bool,
    ) {
        for (key, is_shown) in
            [(PipelineKey::Backdrop, has_backdrop), (PipelineKey::Ground, has_ground)]
        {
            if is_shown {
                pass.set_pipeline(&self.pipelines.get(key, self.is_multiview));
                pass.set_bind_group(1, &self.shadows.ground.group, &[]);
                pass.draw(0..3, 0..1);
            }
        }
    }

    pub(super) fn draw_see_through(&self, pass: &mut RenderPass, layers: &DepthLayers) {
        for (from_back, layer) in layers.all.iter().rev().enumerate() {
            let draws =
                if from_back == 0 { &self.see_through.sorted } else { &self.see_through.unsorted };
            pass.set_bind_group(3, &layer.blending, &[]);
            self.draw_each(pass, draws, MeshStage::SeeThrough);
        }
    }

    pub(super) fn draw_overlays(&self, pass: &mut RenderPass) {
        for (item, instance) in &self.batches.overlays {
            for mesh in self.gpu_meshes.of(&item.render_model) {
                self.draw(pass, mesh, MeshStage::Overlay, None, *instance..instance + 1);
            }
        }
    }
}

/// Has a pass draw one eye's part of a map that has the eyes side by side.
fn select_eye(pass: &mut RenderPass, layers: &DepthLayers, nth: usize, frame: &BindGroup) {
    let [width, height] = [layers.eye_size.width, layers.eye_size.height].map(|side| side as f32);
    pass.set_viewport(nth as f32 * width, 0.0, width, height, 0.0, 1.0);
    pass.set_bind_group(0, frame, &[]);
}
