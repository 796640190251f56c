//! `RelationService`.

use std::net::IpAddr;

use formats::bundle::Endpoint;
use formats::names;
use formats::offer_url::OfferUrl;
use tonic::{Request, Response, Status};

use super::fields::{InField, non_empty};
use super::models::named_model;
use super::paging::Page;
use super::streaming::Events;
use super::{Api, fields};
use crate::failure::Failure;
use crate::proto::relation_service_server::RelationService;
use crate::proto::{
    ListOffersRequest, ListOffersResponse, ListRelationsRequest, ListRelationsResponse,
};
use crate::workflows::relations::{
    AddRelation, AddRelationRequest, ConsumeOffer, ConsumeOfferRequest, CreateOffer,
    CreateOfferRequest, RemovalOptions, RemovalRequest, RemoveOffer, RemoveRelation, StopConsuming,
};
use crate::{proto, workflows};

#[tonic::async_trait]
impl RelationService for Api {
    type AddRelationStream = Events;
    type RemoveRelationStream = Events;
    type CreateOfferStream = Events;
    type RemoveOfferStream = Events;
    type ConsumeOfferStream = Events;
    type StopConsumingStream = Events;

    async fn add_relation(
        &self,
        request: Request<proto::AddRelationRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<AddRelation, _>(request.options.take(), request, add).await
    }

    async fn remove_relation(
        &self,
        request: Request<proto::RemoveRelationRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveRelation, _>(request.options.take(), request, remove).await
    }

    async fn create_offer(
        &self,
        request: Request<proto::CreateOfferRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<CreateOffer, _>(request.options.take(), request, create_offer).await
    }

    async fn remove_offer(
        &self,
        request: Request<proto::RemoveOfferRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<RemoveOffer, _>(request.options.take(), request, remove_offer).await
    }

    async fn consume_offer(
        &self,
        request: Request<proto::ConsumeOfferRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<ConsumeOffer, _>(request.options.take(), request, consume).await
    }

    async fn stop_consuming(
        &self,
        request: Request<proto::StopConsumingRequest>,
    ) -> Result<Response<Events>, Status> {
        let mut request = request.into_inner();
        self.start::<StopConsuming, _>(request.options.take(), request, stop_consuming).await
    }

    async fn list_relations(
        &self,
        request: Request<ListRelationsRequest>,
    ) -> Result<Response<ListRelationsResponse>, Status> {
        let ListRelationsRequest { controller, model, application, page_size, page_token } =
            request.into_inner();
        let (model, page) = (named_model(controller, &model)?, Page::new(page_size, &page_token)?);
        let all =
            workflows::relations::list(&self.context, &model, non_empty(application).as_deref())
                .await?;
        let (relations, next_page_token) = page.cut(all, |relation| relation.endpoints.join(" "));
        Ok(Response::new(ListRelationsResponse { relations, next_page_token }))
    }

    async fn list_offers(
        &self,
        request: Request<ListOffersRequest>,
    ) -> Result<Response<ListOffersResponse>, Status> {
        let ListOffersRequest { controller, model, page_size, page_token } = request.into_inner();
        let (model, page) = (named_model(controller, &model)?, Page::new(page_size, &page_token)?);
        let all = workflows::relations::offers(&self.context, &model).await?;
        let (offers, next_page_token) = page.cut(all, |offer| offer.name.clone());
        Ok(Response::new(ListOffersResponse { offers, next_page_token }))
    }
}

fn add(request: proto::AddRelationRequest) -> Result<AddRelationRequest, Failure> {
    let proto::AddRelationRequest { controller, model, endpoints, via_cidrs, wait, options: _ } =
        request;
    via_cidrs.iter().try_for_each(|cidr| check_cidr(cidr)).in_field("via_cidrs")?;
    Ok(AddRelationRequest {
        model: named_model(controller, &model)?,
        ends: ends(&endpoints)?,
        via_cidrs,
        wait: fields::wait_settings(wait)?,
    })
}

fn remove(request: proto::RemoveRelationRequest) -> Result<RemovalRequest<[Endpoint; 2]>, Failure> {
    let proto::RemoveRelationRequest { controller, model, endpoints, force, wait, options: _ } =
        request;
    let (model, removal) = (named_model(controller, &model)?, removal_options(force, wait)?);
    Ok(RemovalRequest { model, what: ends(&endpoints)?, removal })
}

fn create_offer(request: proto::CreateOfferRequest) -> Result<CreateOfferRequest, Failure> {
    let proto::CreateOfferRequest { controller, model, application, endpoints, name, options: _ } =
        request;
    names::check_application(&application).in_field("application")?;
    let name = non_empty(name).unwrap_or_else(|| application.clone());
    names::check_application(&name).in_field("name")?;
    if endpoints.is_empty() {
        return Err(Failure::invalid_field("endpoints", "name at least one"));
    }
    endpoints.iter().try_for_each(|name| names::check_endpoint(name)).in_field("endpoints")?;
    let (model, endpoints) = (named_model(controller, &model)?, endpoints.into_iter().collect());
    Ok(CreateOfferRequest { model, name, application, endpoints })
}

fn remove_offer(request: proto::RemoveOfferRequest) -> Result<RemovalRequest<String>, Failure> {
    let proto::RemoveOfferRequest { controller, model, name, force, wait, options: _ } = request;
    names::check_application(&name).in_field("name")?;
    let (model, removal) = (named_model(controller, &model)?, removal_options(force, wait)?);
    Ok(RemovalRequest { model, what: name, removal })
}

fn consume(request: proto::ConsumeOfferRequest) -> Result<ConsumeOfferRequest, Failure> {
    let proto::ConsumeOfferRequest { controller, model, url, application, options: _ } = request;
    let url: OfferUrl = url.parse().in_field("url")?;
    let application = non_empty(application).unwrap_or_else(|| url.offer.clone());
    names::check_application(&application).in_field("application")?;
    Ok(ConsumeOfferRequest { model: named_model(controller, &model)?, url, application })
}

fn stop_consuming(request: proto::StopConsumingRequest) -> Result<RemovalRequest<String>, Failure> {
    let proto::StopConsumingRequest { controller, model, application, force, wait, options: _ } =
        request;
    names::check_application(&application).in_field("application")?;
    let (model, removal) = (named_model(controller, &model)?, removal_options(force, wait)?);
    Ok(RemovalRequest { model, what: application, removal })
}

fn removal_options(
    force: bool,
    wait: Option<proto::WaitOptions>,
) -> Result<RemovalOptions, Failure> {
    Ok(RemovalOptions { force, skip_wait: fields::wait_settings(wait)?.skip })
}

fn ends(endpoints: &[String]) -> Result<[Endpoint; 2], Failure> {
    let [first, second] = endpoints else {
        return Err(Failure::invalid_field("endpoints", "a relation has two ends"));
    };
    let ends = [end(first).in_field("endpoints")?, end(second).in_field("endpoints")?];
    if ends[0].application == ends[1].application {
        let problem = "the ends must be two applications; Juju itself keeps peer relations";
        return Err(Failure::invalid_field("endpoints", problem));
    }
    Ok(ends)
}

fn end(text: &str) -> Result<Endpoint, names::InvalidName> {
    let (application, name) = text.split_once(':').map_or((text, None), |(a, n)| (a, Some(n)));
    names::check_application(application)?;
    name.map(names::check_endpoint).transpose()?;
    Ok(Endpoint { application: application.to_owned(), name: name.map(str::to_owned) })
}

fn check_cidr(text: &str) -> Result<(), &'static str> {
    let (address, length) = text.split_once('/').unwrap_or_default();
    match (address.parse(), length.parse::<u8>()) {
        (Ok(IpAddr::V4(_)), Ok(1..=32)) | (Ok(IpAddr::V6(_)), Ok(1..=128)) => Ok(()),
        _ => Err("write each as in 203.0.113.0/24; Juju does not allow a length of 0"),
    }
}
